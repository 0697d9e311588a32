//! Tables as people save them.

use std::path::{Path, PathBuf};

use halflit_data::{Dataset, Decimal, Form, Items, Kind, Part, ReadOptions, Result, Source, Table};

const CLEAN: &str = "a,b,label\n1.5,2,0\n3,-4,\n5,6e1,1\n";

fn read_named(ending: &str, bytes: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Dataset> {
    let file = tempfile::NamedTempFile::with_suffix(ending).unwrap();
    std::fs::write(&file, bytes).unwrap();
    Source::open(file.path())?.read(Part::Train, options)
}

fn read_with(bytes: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Dataset> {
    read_named(".csv", bytes, options)
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Dataset> {
    read_with(bytes, &ReadOptions::default())
}

fn saved(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/tables").join(name)
}

fn read_saved(name: &str) -> Result<Dataset> {
    Source::open(&saved(name))?.read(Part::Train, &ReadOptions::default())
}

fn like(text: &str) -> ReadOptions {
    ReadOptions { like: Some(read(text).unwrap().schema()), ..ReadOptions::default() }
}

fn table(dataset: &Dataset) -> &Table {
    let Items::Table(table) = &dataset.items else { panic!("not a table") };
    table
}

fn labels(dataset: &Dataset) -> String {
    dataset.labels.iter().map(|label| label.as_deref().unwrap_or("_")).collect::<Vec<_>>().join(" ")
}

/// As text, so that gaps compare equal.
fn content(dataset: Dataset) -> String {
    format!("{:?} {}", table(&dataset).values, labels(&dataset))
}

fn clean() -> String {
    "[1.5, 2.0, 3.0, -4.0, 5.0, 60.0] 0 _ 1".into()
}

fn with_labels(cells: &str) -> Result<Dataset> {
    read(cells.split('|').fold("a,label\n".to_owned(), |text, cell| format!("{text}1,{cell}\n")))
}

#[test]
fn untidy_files_give_the_clean_result() {
    for text in [
        CLEAN,
        "a;b;label\n1.5;2;0\n3;-4;\n5;60;1\n",
        "a;b;label\n1,5;2;0,0\n3;-4;\n5;60,0;1,0\n",
        "1,5;2;0\n3;-4;\n5;60;1\n",
        "a,b,label\n\"1,5\",2,0\n3,-4,\n5,60,1\n",
        "a,b,label\n$1.50,200%,0\n$3.00,(4),\n$5.00,+60,1\n",
        "a|b|label\n1.5|2|0\n3|-4|\n5|60|1\n",
        "a\tb\tlabel\n1.5\t2\t0\n3\t-4\t\n5\t60\t1\n",
        "\u{feff}a,b,label\r\n1.5,2,0\r\n3,-4,\r\n5,6e1,1",
        "a,b,label\r1.5,2,0\r3,-4,\r5,6e1,1\r",
        "\n a , b ,Label,,\n1.5, 2, 0,,\n,,,,\n3,-4\n\"5\",60, 1\n\n",
        "Results\n\na,b,kind\n1.5,2,0\n3,-4,\n5,60,1\n",
        "Results; all of them,,\nMay,,\n,,\na,b,label\n1.5,2,0\n3,-4,\n5,60,1\n",
        "sep=;\na;b;label\n1.5;2;0\n3;-4;\n5;60;1\n",
        "Results,,\n1.5,2,0\n3,-4,\n5,60,1\n",
        "a,b,label\n1.5,2,0\n3,-4,\na,b,label\n5,60,1\n",
        "1.5,2,0\n3,-4,\n5,60,1\n",
        "class,a,b\n0,1.5,2\n,3,-4\n1,5,60\n",
        ",a,b,kind\n0,1.5,2,0.0\n1,3,-4,\n2,5,60,1.0\n",
        "# a,b,label\n1.5e+00,2.0e+00,0.000e+00\n3.0e+00,-4.0e+00,\n5.0e+00,6.0e+01,1.000e+00\n",
        "0,1,2\n1.5,2,0\n3,-4,\n5,60,1\n",
        "0,1,label\n1.5,2,0\n3,-4,\n5,60,1\n",
        "a,ID,b,target\n1.5,x,2,0\n3,y,-4,\n5,z,60,1\n",
        "PassengerId,a,,b,kind,seen\n7,1.5,,2,0,1/2/24\n8,3,,-4,,3 May 2024\n9,5,,60,1,2024-05-06T07:08:09Z\n",
    ] {
        assert_eq!(read(text).map(content).map_err(|error| error.to_string()), Ok(clean()), "{text:?}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(content(read(utf16).unwrap()), clean());
}

#[test]
fn every_format_gives_what_the_csv_does() {
    let csv = read_saved("customers.csv").unwrap();
    let kinds: Vec<_> = table(&csv).columns.all().map(|(_, kind)| kind.clone()).collect();
    let category = |levels: &[&str]| Kind::Category(levels.iter().map(|&level| level.into()).collect());
    let (plans, dates) = (category(&["basic", "plus", "pro"]), Kind::Unused("dates".into()));
    assert_eq!(kinds, [Kind::Id, dates, plans, Kind::Number, Kind::Number, category(&["false", "true"])]);
    assert_eq!(csv.ids[1], "1099511627783");
    for name in ["customers.xlsx", "customers.parquet", "customers.jsonl", "indexed.parquet", "ranged.parquet"] {
        let other = read_saved(name).unwrap();
        assert_eq!(
            (other.fingerprint(), &table(&other).columns.label),
            (csv.fingerprint(), &"status".into()),
            "{name}"
        );
    }
    for name in ["fortran.npy", "named.npz"] {
        assert_eq!(content(read_saved(name).unwrap()), clean(), "{name}");
    }
}

#[test]
fn what_a_format_leaves_unsaid_is_read_as_its_writer_meant() {
    assert_eq!(labels(&read_saved("merged.xlsx").unwrap()), "cat cat _ dog dog");
    assert_eq!(read_saved("uuid.parquet").unwrap().ids[1], "00000000-0000-0000-0000-000000000001");
    let lines = r#"{"a": NaN, "b": "\"NaN\\", "c": NaN, "label": ["x NaN"]}
                   {"a": 2, "b": "k", "c": 1, "label": []}"#;
    assert_eq!(
        content(read_named(".jsonl", lines, &ReadOptions::default()).unwrap()),
        "[NaN, 0.0, NaN, 2.0, 1.0, 1.0] x NaN _"
    );
    assert_eq!(
        labels(&read("text,topic,\nmy card is lost again,card,\nwhere is my money,fee,\n").unwrap()),
        "card fee"
    );
    let quotes =
        "text\tlabel\n\"Great film is what he said\tpos\nit was so very dull\t\nall of 12\" of it was bad\tneg\n";
    assert_eq!(labels(&read(quotes).unwrap()), "pos _ neg");
    assert_eq!(labels(&read("\"a\"\t\"label\"\n1\t\"x\"\n2\t\"y\"\n").unwrap()), "x y");
}

#[test]
fn cut_and_unsafe_files_are_refused() {
    assert!(read_saved("pickled.npy").unwrap_err().to_string().contains("pickled objects"));
    assert!(read_saved("formula.xlsx").unwrap_err().to_string().contains("row 4: the formula in column 2"));
    assert_eq!(read_saved("totals.xlsx").unwrap().ids, ["a", "b"]);
    for name in ["customers.xlsx", "customers.parquet", "customers.jsonl", "fortran.npy", "named.npz"] {
        let bytes = std::fs::read(saved(name)).unwrap();
        let message = read_named(name, &bytes[..bytes.len() - 9], &ReadOptions::default()).unwrap_err().to_string();
        assert!(message.contains(name) && message.contains("Save"), "{message}");
    }
}

#[test]
fn options_settle_what_a_file_leaves_open() {
    let some = |text: &str| Some(text.to_owned());
    let plain = ReadOptions::default;
    for (bytes, options) in [
        (&b"a b label\n1.5 2 0\n3 -4 \n5 60 1\n"[..], ReadOptions { separator: Some(b' '), ..plain() }),
        (b"0,1.5,2\n,3,-4\n1,5,60\n", ReadOptions { label: some("1"), ..plain() }),
        (b"kind,a,b\n0,1.5,2\n,3,-4\n1,5,60\n", ReadOptions { label: some("kind"), ..plain() }),
        (b"a,b,label\n1.5,2,0\n3,-4,-1.0\n5,60,1\n", ReadOptions { unlabeled: some("-1"), ..plain() }),
        (b"\xe4,b,label\n1.5,2,0\n3,-4,\n5,60,1\n", ReadOptions { encoding: some("windows-1252"), ..plain() }),
        (b"a;b;label\n1,500;2;0\n3;-4;\n5;60;1\n", ReadOptions { decimal: Some(Decimal::Comma), ..plain() }),
        (b"7,8,9\n1.5,2,0\n3,-4,\n5,60,1\n", ReadOptions { header: Some(true), ..plain() }),
        (b"a,c,b,label\n1.5,7,2,0\n3,8,-4,\n5,9,60,1\n", ReadOptions { ignore: vec!["c".into()], ..plain() }),
    ] {
        assert_eq!(content(read_with(bytes, &options).unwrap()), clean(), "{options:?}");
    }
}

#[test]
fn ids_come_from_their_column_or_count_from_one() {
    assert_eq!(read(CLEAN).unwrap().ids, ["1", "2", "3"]);
    assert_eq!(read("id,a,label\n007,1,x\nb,2,y\n").unwrap().ids, ["007", "b"]);
    assert_eq!(read(",customer_id,a,label\n7,c1,1,x\n3,c2,2,y\n").unwrap().ids, ["c1", "c2"]);
    let row =
        |row: u64| format!("{},Jan-{},{},{},x\n", 1506 - row, 20 + row % 3, 1_577_836_800_000 + 1000 * row, row % 4);
    let dated =
        read(format!("CustomerNo,month,joined,page number,label\n{}", String::from_iter((0..30).map(row)))).unwrap();
    assert_eq!((&*dated.ids[1], &table(&dated).values[..3]), ("1505", &[0.0, 1.0, 2.0][..]));
    let coded = read((0..30).map(|row| format!("T-{row},{},{}\n", row % 7, row % 2)).collect::<String>()).unwrap();
    assert_eq!((&*coded.ids[29], table(&coded).values.len()), ("T-29", 30));
}

#[test]
fn a_header_may_skip_the_row_numbers_as_rs_does() {
    let table = |header: &str, first: usize| {
        let rows =
            (first..first + 30).map(|row| format!("\"{row}\"\t{}\t{}\t{}\n", row % 7, row % 5, ["x", "y"][row % 2]));
        read(format!("{header}\n{}", String::from_iter(rows)))
    };
    let whole = table("id\ta\tb\tkind", 1).unwrap();
    assert_eq!(table("\"a\"\t\"b\"\t\"kind\"", 1).unwrap().fingerprint(), whole.fingerprint());
    for (header, first) in [("id\ta\tb", 1), ("year\ta\tb", 1990)] {
        assert!(table(header, first).unwrap_err().to_string().contains("the header too"), "{header}");
    }
}

#[test]
fn postcodes_and_phone_numbers_are_no_amounts() {
    let rows = (0..30).map(|row| format!("{},{},{row}.5,x\n", ["02134", "94110"][row % 2], 5_550_100 + 7 * row));
    let dataset = read(format!("ZIP code,phone,phone minutes,label\n{}", String::from_iter(rows))).unwrap();
    let kinds: Vec<_> = table(&dataset).columns.all().map(|(_, kind)| kind.clone()).collect();
    let zips = Kind::Category(vec!["02134".into(), "94110".into()]);
    assert_eq!(kinds, [zips, Kind::Unused("differs in each row".into()), Kind::Number]);
}

#[test]
fn the_label_is_the_column_with_few_labels_where_the_last_has_no_gap() {
    let dataset = read("kind,size,colour\nx,1,red\nx,2,red\n,3,blue\n,4,blue\n").unwrap();
    assert_eq!(labels(&dataset), "x x _ _");
}

#[test]
fn categories_and_gaps_need_no_header() {
    let trained = "39, Private, 7, yes\n?, private , 8, no\n50, ?, NA, yes\n41, Army, 9,\n";
    assert_eq!(
        content(read(trained).unwrap()),
        "[39.0, 2.0, 7.0, NaN, 2.0, 8.0, 50.0, 0.0, NaN, 41.0, 1.0, 9.0] yes no yes _"
    );
    assert_eq!(
        content(read_with("1,Navy,2\n3,ARMY,\n", &like(trained)).unwrap()),
        "[1.0, NaN, 2.0, 3.0, 1.0, NaN] _ _"
    );
}

#[test]
fn text_is_found_in_any_script_and_keeps_its_line_breaks() {
    let tickets = "subject,body,channel,topic\r\n\
                   my card is lost,\"It was here,\r\nand now \"\"gone\"\"\",mail,card\r\n\
                   where is my money,I paid twice for it,app,\r\n\
                   the card is bent,,mail,card\r\n";
    let dataset = read(tickets).unwrap();
    assert_eq!(table(&dataset).texts[0], "my card is lost\nIt was here,\nand now \"gone\"");
    assert_eq!(content(dataset), "[1.0, 0.0, 1.0] card _ card");

    for (text, multilingual) in [("text,topic\n我的银行卡丢了,卡\n退款什么时候到账,退款\n", true), (tickets, false)]
    {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        assert_eq!(
            Source::open(file.path()).unwrap().form(&ReadOptions::default()).unwrap(),
            Form::Text { multilingual }
        );
    }
}

#[test]
fn a_list_of_texts_keeps_its_commas() {
    let options = like("text,topic\nmy card is lost,card\nwhere is my refund,refund\n");
    for (ending, list) in [
        (".csv", "text\nHello, it is lost\n"),
        (".csv", "text\n\"Hello, it is lost\"\n"),
        (".txt", "Hello, it is lost\n"),
    ] {
        assert_eq!(table(&read_named(ending, list, &options).unwrap()).texts, ["Hello, it is lost"], "{list:?}");
    }
    assert_eq!(
        table(&read_with("text\nit is lost\n\"\"\n\nfound\n", &options).unwrap()).texts,
        ["it is lost", "", "found"]
    );
}

#[test]
fn slips_in_labels_make_no_new_class() {
    for (cells, expected) in [
        ("cat| Cat|cat|CAT.|big  dog|big dog|", "cat cat cat cat big dog big dog _"),
        ("a|A|a|A", "a A a A"),
        ("Y|Y|Y|y|N", "Y Y Y Y N"),
    ] {
        assert_eq!(labels(&with_labels(cells).unwrap()), expected);
    }
    let kept = read_with("a,label\n1,Aa\n2,AA\n", &ReadOptions { keeps_spellings: true, ..ReadOptions::default() });
    assert_eq!(labels(&kept.unwrap()), "Aa AA");
    let later = read_with("a,label\n1,<=50k.\n2,A\n", &like("a,label\n1,x\n")).unwrap();
    let places = later.labeled_as(&["a", "A", "<=50K"].map(String::from), "it").unwrap();
    assert_eq!([places[0].class, places[1].class], [2, 1]);
}

#[test]
fn minus_one_is_settled_only_where_the_labels_show_what_it_is() {
    for (cells, expected) in [
        ("-1|1|-1|-1|-1|-1", "-1 1 -1 -1 -1 -1"),
        ("-1|0|1|", "-1 0 1 _"),
        ("cat|dog|-1", "cat dog _"),
        ("0|1|-1|-1|-1|-1|-1|-1|-1|-1", "0 1 _ _ _ _ _ _ _ _"),
    ] {
        assert_eq!(labels(&with_labels(cells).unwrap()), expected);
    }
    assert!(with_labels("0|1|-1|-1|-1").unwrap_err().to_string().contains("data.unlabeled='-1'"));
    assert_eq!(labels(&read_with("a,label\n1,-1\n2,cat\n", &like("a,label\n1,cat\n2,dog\n3,-1\n")).unwrap()), "_ cat");
}

#[test]
fn doubtful_files_are_refused_with_the_cause() {
    let (long, wide) = (format!("a,label\n{},0\n", "x ".repeat(600_000)), "1,".repeat(200_001));
    for (bytes, cause) in [
        (&b""[..], "is empty"),
        (b"a,label\n", "no rows"),
        (b"a b\n1 2\n", "data.separator"),
        (b"a;b;label\n1,500;2;0\n", "data.decimal"),
        (b"a;b;label\n1.500;2;0\n", "data.decimal"),
        (b"a;label\n1,5;0\n2.5;1\n", "line 3: \"2.5\""),
        (b"a,b,label\r\n1,2,0\r\n\r\n1,x,1\r\n", "line 4: \"x\" in column \"b\""),
        (b"a,b,label\n1,1e39,0\n", "not a number"),
        (b"a,b,label\n1,2,3,0\n", "4 cells"),
        (b"text,label\nit is fine by me,x\n\"never closed at all,y\nthe next row is here,x\n", "line 3"),
        (b"a,a,label\n1,2,0\n", "two columns named"),
        (b"a,b\n1,2.5\n", "--label"),
        (b"2020,2021,kind\n1,2,x\n3,4,y\n5,6,x\n", "data.header"),
        (b"a,label\n1,x\n2,y\n3,NA\n", "data.unlabeled='NA'"),
        (b"a,label\n1,x\n2,\xe4\n", "line 3: this is not UTF-8"),
        (long.as_bytes(), "limit of 1 MB"),
        (wide.as_bytes(), "limit is 200000"),
    ] {
        let message = read(bytes).err().unwrap_or_else(|| panic!("no {cause}")).to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn later_files_are_matched_by_name_or_else_by_position() {
    let like = like(CLEAN);
    for text in ["note,label,B,a\nx,0,2,1.5\ny,,-4,3\nz,1,60,5\n", "1.5,2,0\n3,-4,\n5,60,1\n"] {
        assert_eq!(content(read_with(text, &like).unwrap()), clean(), "{text:?}");
    }
    for text in ["b,a\n2,1\n", "1,2\n"] {
        assert_eq!(content(read_with(text, &like).unwrap()), "[1.0, 2.0] _", "{text:?}");
    }
    assert!(read_with("a,c\n1,2\n", &like).unwrap_err().to_string().contains("lacks the column \"b\""));
    assert!(read_with("5,6,7,8\n", &like).unwrap_err().to_string().contains("has 4 columns"));
}

#[test]
fn a_last_row_of_totals_is_no_item_but_a_category_of_that_name_is() {
    let named = "id,a,label\nx,1,0\ny,2,\nz,3,1\n";
    assert_eq!(content(read(format!("{named}Total,6,\n")).unwrap()), content(read(named).unwrap()));
    assert_eq!(labels(&read("kind,a,label\ntotal,1,0\npartial,2,1\ntotal,3,\n").unwrap()), "0 1 _");
}

#[test]
fn where_labels_may_be_lacking_only_a_column_that_awaits_them_is_taken() {
    let options = ReadOptions { may_lack_labels: true, ..ReadOptions::default() };
    for (text, expected, features) in [
        ("a,b\n1,2\n3,4\n5,6\n", "_ _ _", 2),
        ("a,b\n1,2.5\n3,\n5,6.5\n", "_ _ _", 2),
        ("a,topic\n1,\n3,\n5,\n", "_ _ _", 1),
        ("a,topic\n1,x\n3,\n5,y\n", "x _ y", 1),
    ] {
        let dataset = read_with(text, &options).unwrap();
        assert_eq!((&*labels(&dataset), table(&dataset).columns.features.len()), (expected, features), "{text}");
    }
}
