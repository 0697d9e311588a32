//! Recycled memory for activations and scratch space.
//!
//! A step asks for the same large blocks as the step before. The system allocator would return
//! them to the kernel each time, and every page would fault and be zeroed again.

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use burn::backend::DType;
use burn::backend::flex::{FlexTensor, Layout};
use burn_std::{AccessError, AccessPolicy, AllocationController, AllocationProperty, Bytes};
use memmap2::MmapMut;

/// The smallest page size, and so the least alignment of a mapping.
const PAGE: usize = 4096;
/// A block is unmapped once it has lain idle for longer than any step takes.
const PATIENCE: Duration = Duration::from_secs(120);

/// Idle blocks, each with the time that it came back. Newest last.
static SHELF: Mutex<Vec<(MmapMut, Instant)>> = Mutex::new(Vec::new());

fn shelf() -> MutexGuard<'static, Vec<(MmapMut, Instant)>> {
    SHELF.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Floats that go back on the shelf when dropped.
pub struct Buffer {
    /// `None` only while dropping.
    block: Option<MmapMut>,
    bytes: usize,
}

impl Buffer {
    /// Returns `len` floats that hold whatever their last user left.
    pub fn take(len: usize) -> Self {
        let bytes = len * size_of::<f32>();
        // Batches vary in size, so sizes are rounded up. Pages that nobody touches cost nothing.
        let capacity = bytes.max(PAGE).next_power_of_two();
        let recycled = {
            let mut shelf = shelf();
            let stale = shelf.partition_point(|(_, since)| since.elapsed() > PATIENCE);
            shelf.drain(..stale);
            // The newest is the likeliest to be in a cache still.
            let found = shelf.iter().rposition(|(block, _)| block.len() == capacity);
            found.map(|index| shelf.remove(index).0)
        };
        Self { block: Some(recycled.unwrap_or_else(|| map(capacity))), bytes }
    }

    pub fn zeros(len: usize) -> Self {
        let mut buffer = Self::take(len);
        buffer.fill(0.0);
        buffer
    }

    #[allow(unsafe_code)]
    pub fn into_tensor<const D: usize>(self, dims: [usize; D]) -> FlexTensor {
        let len = self.bytes;
        // SAFETY: the controller owns `len` bytes, all initialised: a new mapping is zeroed.
        let bytes = unsafe { Bytes::from_controller(Box::new(self), len) };
        FlexTensor::new(bytes, Layout::contiguous(dims.into()), DType::F32)
    }
}

fn map(bytes: usize) -> MmapMut {
    let block = MmapMut::map_anon(bytes).unwrap_or_else(|error| panic!("no memory for {bytes} more bytes: {error}"));
    // Only a hint, which a kernel without huge pages refuses.
    #[cfg(target_os = "linux")]
    let _ = block.advise(memmap2::Advice::HugePage);
    block
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        self.block.as_ref().map_or(&[], |block| bytemuck::cast_slice(&block[..self.bytes]))
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        self.block.as_mut().map_or(&mut [], |block| bytemuck::cast_slice_mut(&mut block[..self.bytes]))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        shelf().extend(self.block.take().map(|block| (block, Instant::now())));
    }
}

#[allow(unsafe_code)]
impl AllocationController for Buffer {
    fn alloc_align(&self) -> usize {
        align_of::<u128>()
    }

    fn property(&self) -> AllocationProperty {
        AllocationProperty::Native
    }

    fn memory(&self, _: AccessPolicy) -> Result<&[MaybeUninit<u8>], AccessError> {
        // SAFETY: the same memory, seen as a type that promises less.
        Ok(unsafe { std::slice::from_raw_parts(self.as_ptr().cast(), self.bytes) })
    }

    unsafe fn memory_mut(&mut self, _: AccessPolicy) -> Result<&mut [MaybeUninit<u8>], AccessError> {
        // SAFETY: as above, and the trait forbids callers to write uninitialised bytes.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.as_mut_ptr().cast(), self.bytes) })
    }
}
