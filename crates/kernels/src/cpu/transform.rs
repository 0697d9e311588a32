//! The five linear maps of Winograd's F(4×4, 3×3), on vectors of channels.
//!
//! A tile of the convolution is Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A, with interpolation points 0, ±1, ±2 and ∞
//! (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2016).

use fearless_simd::prelude::*;

use super::vectorised;

/// Floats in an AVX-512 register. A transform needs at least this many channels.
pub const WIDEST_VECTOR: usize = 16;

/// Distances, in floats, within a run of square tiles. Channels are adjacent.
#[derive(Clone, Copy)]
pub struct Steps {
    pub tile: usize,
    pub row: usize,
    pub column: usize,
}

impl Steps {
    fn span(self, tiles: usize, side: usize, channels: usize) -> usize {
        (tiles - 1) * self.tile + (side - 1) * (self.row + self.column) + channels
    }
}

/// An O×I matrix M, which takes a square tile X to M X Mᵀ.
pub trait Transform<const I: usize, const O: usize>: Sized {
    fn line<S: Simd>(x: [S::f32s; I]) -> [S::f32s; O];

    fn apply(from: (&[f32], Steps), to: (&mut [f32], Steps), tiles: usize, channels: usize) {
        vectorised!(simd => apply::<_, Self, I, O>(simd, from, to, tiles, channels));
    }
}

#[inline(always)]
#[allow(unsafe_code, clippy::needless_range_loop)]
fn apply<S: Simd, T: Transform<I, O>, const I: usize, const O: usize>(
    simd: S,
    (from, read): (&[f32], Steps),
    (to, write): (&mut [f32], Steps),
    tiles: usize,
    channels: usize,
) {
    let lanes = S::f32s::LEN;
    assert!(tiles > 0 && channels >= lanes);
    assert!(from.len() >= read.span(tiles, I, channels) && to.len() >= write.span(tiles, O, channels));
    let zero = S::f32s::splat(simd, 0.0);
    for tile in 0..tiles {
        for vector in 0..channels.div_ceil(lanes) {
            // The last vector steps back to overlap its neighbour, so no lane needs a mask.
            let channel = (vector * lanes).min(channels - lanes);
            let mut half_done = [[zero; I]; O];
            for column in 0..I {
                let mut line = [zero; I];
                for row in 0..I {
                    let at = tile * read.tile + row * read.row + column * read.column + channel;
                    // SAFETY: within the span asserted above. A check for each load would be a
                    // third of this loop's instructions.
                    line[row] = S::f32s::from_slice(simd, unsafe { from.get_unchecked(at..at + lanes) });
                }
                let line = T::line::<S>(line);
                for row in 0..O {
                    half_done[row][column] = line[row];
                }
            }
            for row in 0..O {
                let line = T::line::<S>(half_done[row]);
                for column in 0..O {
                    let at = tile * write.tile + row * write.row + column * write.column + channel;
                    // SAFETY: within the span asserted above.
                    line[column].store_slice(unsafe { to.get_unchecked_mut(at..at + lanes) });
                }
            }
        }
    }
}

/// Bᵀ: a 6×6 patch of the input.
pub struct Input;

impl Transform<6, 6> for Input {
    #[inline(always)]
    fn line<S: Simd>([d0, d1, d2, d3, d4, d5]: [S::f32s; 6]) -> [S::f32s; 6] {
        let (even_1, odd_1) = (d2.mul_add(-4.0, d4), d1.mul_add(-4.0, d3));
        let (even_2, odd_2) = (d4 - d2, d3 - d1);
        [
            (d0 - d2).mul_add(4.0, even_2),
            even_1 + odd_1,
            even_1 - odd_1,
            odd_2.mul_add(2.0, even_2),
            odd_2.mul_add(-2.0, even_2),
            odd_2.mul_add(-4.0, d5 - d3),
        ]
    }
}

/// G: the 3×3 kernel.
pub struct Kernel;

impl Transform<3, 6> for Kernel {
    #[inline(always)]
    fn line<S: Simd>([g0, g1, g2]: [S::f32s; 3]) -> [S::f32s; 6] {
        let (even_1, even_2) = (g0 + g2, g2.mul_add(4.0, g0));
        [
            g0 * 0.25,
            (even_1 + g1) * (-1.0 / 6.0),
            (even_1 - g1) * (-1.0 / 6.0),
            g1.mul_add(2.0, even_2) * (1.0 / 24.0),
            g1.mul_add(-2.0, even_2) * (1.0 / 24.0),
            g2,
        ]
    }
}

/// Aᵀ: a 4×4 tile of the output.
pub struct Output;

impl Transform<6, 4> for Output {
    #[inline(always)]
    fn line<S: Simd>([m0, m1, m2, m3, m4, m5]: [S::f32s; 6]) -> [S::f32s; 4] {
        let (even_1, odd_1, even_2, odd_2) = (m1 + m2, m1 - m2, m3 + m4, m3 - m4);
        [m0 + even_1 + even_2, odd_2.mul_add(2.0, odd_1), even_2.mul_add(4.0, even_1), odd_2.mul_add(8.0, odd_1) + m5]
    }
}

/// A: the adjoint of [`Output`].
pub struct OutputAdjoint;

impl Transform<4, 6> for OutputAdjoint {
    #[inline(always)]
    fn line<S: Simd>([y0, y1, y2, y3]: [S::f32s; 4]) -> [S::f32s; 6] {
        let (even_1, odd_1) = (y0 + y2, y1 + y3);
        let (even_2, odd_2) = (y2.mul_add(4.0, y0), y3.mul_add(4.0, y1));
        [y0, even_1 + odd_1, even_1 - odd_1, odd_2.mul_add(2.0, even_2), odd_2.mul_add(-2.0, even_2), y3]
    }
}

/// Gᵀ: the adjoint of [`Kernel`].
pub struct KernelAdjoint;

impl Transform<6, 3> for KernelAdjoint {
    #[inline(always)]
    fn line<S: Simd>([u0, u1, u2, u3, u4, u5]: [S::f32s; 6]) -> [S::f32s; 3] {
        let (even_1, odd_1) = ((u1 + u2) * (-1.0 / 6.0), (u1 - u2) * (-1.0 / 6.0));
        let (even_2, odd_2) = ((u3 + u4) * (1.0 / 24.0), (u3 - u4) * (1.0 / 24.0));
        [u0.mul_add(0.25, even_1 + even_2), odd_2.mul_add(2.0, odd_1), even_2.mul_add(4.0, even_1) + u5]
    }
}
