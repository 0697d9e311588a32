//! Times the neighbour search, for `scripts/bench_graph.py`: `neighbours POINTS DIMENSION K OUT`.
//!
//! Both files are raw and little-endian: f32 points in, u32 indices out.

use std::time::Instant;

use halflit_graph::{Neighbours, Points};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, input, dimension, k, output] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: neighbours POINTS DIMENSION K OUT".into());
    };
    let values = std::fs::read(input)?.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
    let (points, began) = (Points::new(values, dimension.parse()?), Instant::now());
    let found = Neighbours::within(&points, k.parse()?);
    println!("{}", began.elapsed().as_secs_f64());
    let indices: Vec<u8> = found.iter().flatten().flat_map(|neighbour| neighbour.index.to_le_bytes()).collect();
    Ok(std::fs::write(output, indices)?)
}
