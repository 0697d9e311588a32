//! Matrix products on one thread, through the `gemm` crate.

/// A dense matrix over a slice.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    values: &'a [f32],
    rows: usize,
    columns: usize,
    row_step: usize,
    column_step: usize,
}

impl<'a> Matrix<'a> {
    /// Reads the start of `values` row by row.
    pub fn new(values: &'a [f32], rows: usize, columns: usize) -> Self {
        Self { values: &values[..rows * columns], rows, columns, row_step: columns, column_step: 1 }
    }

    /// Likewise, with `row_step` values from the start of one row to the next.
    pub fn with_step(values: &'a [f32], rows: usize, columns: usize, row_step: usize) -> Self {
        Self { values: &values[..(rows - 1) * row_step + columns], rows, columns, row_step, column_step: 1 }
    }

    pub fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, row_step: self.column_step, column_step: self.row_step, ..self }
    }

    /// Copies the elements, row by row.
    pub fn to_vec(self) -> Vec<f32> {
        let mut copy = Vec::with_capacity(self.rows * self.columns);
        for row in 0..self.rows {
            copy.extend((0..self.columns).map(|column| self.values[row * self.row_step + column * self.column_step]));
        }
        copy
    }

    /// Writes `self · right` to the start of `to`, row by row, or adds it to what is there.
    #[allow(unsafe_code)]
    pub fn multiply(self, right: Self, to: &mut [f32], add: bool) {
        assert_eq!(self.columns, right.rows);
        let to = &mut to[..self.rows * right.columns];
        // SAFETY: each of the three slices was cut to exactly the elements that its steps reach,
        // and `to` is borrowed exclusively.
        unsafe {
            gemm::gemm(
                self.rows,
                right.columns,
                self.columns,
                to.as_mut_ptr(),
                1,
                right.columns as isize,
                add,
                self.values.as_ptr(),
                self.column_step as isize,
                self.row_step as isize,
                right.values.as_ptr(),
                right.column_step as isize,
                right.row_step as isize,
                1.0,
                1.0,
                false,
                false,
                false,
                gemm::Parallelism::None,
            );
        }
    }
}
