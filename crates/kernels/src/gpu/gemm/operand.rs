//! Maps the rows and columns of a product's operand to memory. Columns are the contiguous axis.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// A row-major matrix.
    Matrix,
    /// The implicit im2col matrix of a channels-last batch: a row per window, and a column per (tap, channel).
    Patches,
    /// The same, with `stride − 1` zeros between the source's pixels: a strided convolution's output gradient.
    DilatedPatches,
    /// A `[taps, inputs, outputs]` weight with a row per input, and a column per (reversed tap, output).
    FlippedWeight,
}

/// A convolution's index arithmetic. It is a run-time argument, so that all layers share their compiled kernels.
#[derive(CubeLaunch, CubeType)]
pub struct Windows {
    /// Of the source, and of each tap.
    pub channels: FastDivmod<usize>,
    pub kernel_size: FastDivmod<usize>,
    pub window_rows: FastDivmod<usize>,
    pub window_columns: FastDivmod<usize>,
    pub dilation: FastDivmod<usize>,
    pub source_height: usize,
    pub source_width: usize,
    pub stride: usize,
    pub padding: usize,
    pub last_tap: usize,
}

#[derive(CubeType)]
pub struct Operand {
    pub row_count: usize,
    pub column_count: usize,
    /// The index of the first element.
    pub offset: usize,
    /// Elements in a row of a matrix, in a pixel of a batch, or in a row of one tap of a weight.
    pub row_stride: usize,
    #[cube(comptime)]
    pub layout: Layout,
}

/// A coordinate that is outside the source, also when it is added to itself.
const OUTSIDE: usize = 1 << 30;

/// The part of an element's position that depends on its row alone, or on its column alone. A main loop computes the
/// terms of the output's axis once. Coordinates in the padding wrap around, and so compare as too large.
#[derive(CubeType)]
pub struct Term {
    offset: usize,
    y: usize,
    x: usize,
}

#[cube]
impl Operand {
    pub fn locate_row(&self, windows: &Windows, row: usize) -> Term {
        let mut pixel = row;
        let mut y = 0usize;
        let mut x = 0usize;
        if comptime![self.layout == Layout::Patches || self.layout == Layout::DilatedPatches] {
            let (rest, window_x) = windows.window_columns.div_mod(row);
            let (image, window_y) = windows.window_rows.div_mod(rest);
            if comptime![self.layout == Layout::Patches] {
                y = window_y * windows.stride;
                x = window_x * windows.stride;
                pixel = (image * windows.source_height + y) * windows.source_width + x;
            } else {
                y = window_y;
                x = window_x;
                pixel = image * windows.source_height * windows.source_width;
            }
        }
        Term { offset: self.offset + pixel * self.row_stride, y: select(row < self.row_count, y, OUTSIDE), x }
    }

    pub fn locate_column(&self, windows: &Windows, column: usize) -> Term {
        let mut offset = column;
        let mut y = 0usize;
        let mut x = 0usize;
        if comptime![self.layout != Layout::Matrix] {
            let (tap, channel) = windows.channels.div_mod(column);
            offset = channel;
            if comptime![self.layout == Layout::FlippedWeight] {
                offset += (windows.last_tap - tap) * self.row_count * self.row_stride;
            } else {
                let (tap_y, tap_x) = windows.kernel_size.div_mod(tap);
                y = tap_y - windows.padding;
                x = tap_x - windows.padding;
                if comptime![self.layout == Layout::Patches] {
                    offset += (y * windows.source_width + x) * self.row_stride;
                }
            }
        }
        Term { offset, y: select(column < self.column_count, y, OUTSIDE), x }
    }

    /// Returns the index of an element, and whether it exists. Elements that do not exist are zeros.
    pub fn combine(&self, windows: &Windows, row: &Term, column: &Term) -> (usize, bool) {
        let (offset, y, x) = (row.offset + column.offset, row.y + column.y, row.x + column.x);
        let (height, width) = (windows.source_height, windows.source_width);
        if comptime![self.layout == Layout::Patches] {
            (offset, y < height && x < width)
        } else if comptime![self.layout == Layout::DilatedPatches] {
            let (source_y, y_remainder) = windows.dilation.div_mod(y);
            let (source_x, x_remainder) = windows.dilation.div_mod(x);
            let is_inside = y < height * windows.stride && x < width * windows.stride;
            (offset + (source_y * width + source_x) * self.row_stride, is_inside && y_remainder + x_remainder == 0)
        } else {
            (offset, y == 0)
        }
    }
}

/// One operand's tile in shared memory, in the operand's own memory order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TileShape {
    pub rows: usize,
    pub columns: usize,
    /// Whether the columns are the contraction axis.
    pub is_k_major: bool,
}

impl TileShape {
    pub fn new(outer: usize, k: usize, is_k_major: bool) -> Self {
        let (rows, columns) = if is_k_major { (outer, k) } else { (k, outer) };
        Self { rows, columns, is_k_major }
    }
}
