//! Reading and writing a table that has a row for each item.

use std::collections::HashSet;

use burn::tensor::{Device, IndexingUpdateOp, Int, Tensor};

use super::{indices, whole_batch};

/// The different items of the whole batch. One that comes twice counts where it comes first.
pub struct Slots {
    in_batch: Tensor<1, Int>,
    in_table: Tensor<1, Int>,
}

impl Slots {
    /// Takes each of the batch's items' row in the table.
    pub fn new(places: &[usize], device: &Device) -> Self {
        let mut seen = HashSet::new();
        let (slots, places): (Vec<usize>, Vec<usize>) = halflit_ranks::gather(places.to_vec())
            .into_iter()
            .enumerate()
            .filter(|&(_, place)| seen.insert(place))
            .unzip();
        Self { in_batch: indices(slots, device), in_table: indices(places, device) }
    }

    /// Their rows of something that has one for each row of the batch.
    pub fn of_batch(&self, rows: Tensor<2>) -> Tensor<2> {
        whole_batch(rows).select(0, self.in_batch.clone())
    }

    /// Replaces their rows of the table, in place. Returns those before and after.
    pub fn update(&self, table: &mut Tensor<2>, new: impl FnOnce(Tensor<2>) -> Tensor<2>) -> [Tensor<2>; 2] {
        let before = table.clone().select(0, self.in_table.clone());
        let after = new(before.clone());
        let change = after.clone() - before.clone();
        table.inplace(|table| table.select_assign(0, self.in_table.clone(), change, IndexingUpdateOp::Add));
        [before, after]
    }
}
