"""Write tests/tables/: the same made-up rows in each format, as pandas and NumPy save them."""

import uuid
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).parent.parent / "tests/tables"
ROWS = 60


def customers() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    left = np.arange(ROWS) % 3 == 0
    return pd.DataFrame(
        {
            "customer_id": 2**40 + 7 * np.arange(ROWS),
            "joined": pd.date_range("2024-01-01", periods=ROWS, freq="3D"),
            "plan": np.where(left, "basic", rng.choice(["plus", "pro"], ROWS)),
            "spend": np.where(np.arange(ROWS) % 7 == 3, np.nan, rng.normal(np.where(left, 20, 60), 5).round(2)),
            "logins": rng.poisson(np.where(left, 2, 12)),
            "autopay": ~left,
            "status": pd.Series(np.where(left, "left", "stayed")).where(np.arange(ROWS) < 12),
        }
    )


def main() -> None:
    table = customers()
    table.to_csv(FOLDER / "customers.csv", index=False)
    table.to_parquet(FOLDER / "customers.parquet", compression="zstd", row_group_size=25)
    indexed = table.astype({"joined": "datetime64[ns]"}).set_index("customer_id")
    indexed.set_axis(pd.Index(list(indexed.index), name="customer")).to_parquet(FOLDER / "indexed.parquet", index=True)
    indexed.set_axis(pd.RangeIndex(2**40, 2**40 + 7 * ROWS, 7)).to_parquet(FOLDER / "ranged.parquet")
    ids = pa.array([uuid.UUID(int=number).bytes for number in range(2)], pa.uuid())
    pq.write_table(pa.table({"id": ids, "a": [1, 2], "label": ["x", "y"]}), FOLDER / "uuid.parquet")
    table.to_json(FOLDER / "customers.jsonl", orient="records", lines=True, date_format="iso")
    table.to_excel(FOLDER / "customers.xlsx", index=False, startrow=2, startcol=1)
    book = openpyxl.load_workbook(FOLDER / "customers.xlsx")
    book.worksheets[0]["B1"] = "Customers at the end of June"
    book.create_sheet("Empty")
    book.save(FOLDER / "customers.xlsx")

    book = openpyxl.Workbook()
    for row in [["label", "a"], ["cat", 1], [None, 2], [None, 3], ["dog", 4], [None, 5]]:
        book.worksheets[0].append(row)
    for cells in ["A2:A3", "A5:A6"]:
        book.worksheets[0].merge_cells(cells)
    book.save(FOLDER / "merged.xlsx")

    for name, last in [("formula", ["c", "=B2+1", "cat"]), ("totals", ["Total", "=SUM(B2:B3)"])]:
        book = openpyxl.Workbook()
        for row in [["id", "a", "label"], ["a", 1, "cat"], ["b", 2, "dog"], last]:
            book.worksheets[0].append(row)
        book.save(FOLDER / f"{name}.xlsx")

    features, labels = np.array([[1.5, 2], [3, -4], [5, 60]]), np.array([0, np.nan, 1])
    np.save(FOLDER / "fortran.npy", np.asfortranarray(np.column_stack([features, labels]), ">f4"))
    np.savez_compressed(FOLDER / "named.npz", y=np.array(["0", "", "1"]), X=features)
    np.save(FOLDER / "pickled.npy", np.array([[1, "a"]], object))


if __name__ == "__main__":
    main()
