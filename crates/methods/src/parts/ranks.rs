//! A batch that is spread over several processes. Each of them has to make the same calls.

use burn::tensor::{Tensor, TensorData};
use halflit_ranks as ranks;

/// The rows of the whole batch, from this rank's, for a running statistic. They carry no gradient.
pub fn whole_batch(rows: Tensor<2>) -> Tensor<2> {
    if ranks::count() == 1 {
        return rows;
    }
    let ([_, width], device) = (rows.dims(), rows.clone().without_autodiff().device());
    let all = ranks::gather::<f32>(rows.without_autodiff().try_into_vec_as().expect("the device answers"));
    let dims = [all.len() / width, width];
    Tensor::from_data(TensorData::new(all, dims), &device)
}

/// The sum of one row over the ranks, for a loss. Its gradient is right once the ranks have averaged theirs.
pub fn whole_sum(own: Tensor<2>) -> Tensor<2> {
    match ranks::count() {
        1 => own,
        count => (own.clone() - own.clone().without_autodiff()) * count as f64 + whole_batch(own).sum_dim(0),
    }
}
