//! MPI.

use std::sync::Mutex;

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use mpi::{Count, Threading};

use crate::Link;

pub struct Mpi {
    /// Dropping it finalises MPI.
    universe: Mutex<Option<Universe>>,
    place: [usize; 2],
}

impl Mpi {
    pub fn start() -> Result<Self, &'static str> {
        let (universe, threading) =
            mpi::initialize_with_threading(Threading::Serialized).ok_or("MPI has started already")?;
        let place = [universe.world().rank(), universe.world().size()].map(|number| number as usize);
        match threading {
            _ if place[1] == 1 => Err("MPI finds no other process; with srun, add --mpi=pmix"),
            Threading::Single | Threading::Funneled => Err("this MPI takes calls from the main thread only"),
            _ => Ok(Self { universe: Some(universe).into(), place }),
        }
    }
}

impl Link for Mpi {
    fn place(&self) -> [usize; 2] {
        self.place
    }

    fn gather(&self, own: &[u8]) -> Vec<u8> {
        let (world, mut lengths) = (SimpleCommunicator::world(), vec![0_u64; self.place[1]]);
        world.all_gather_into(&(own.len() as u64), &mut lengths[..]);
        let mut all = vec![0; lengths.iter().sum::<u64>() as usize];
        if Count::try_from(all.len()).is_ok_and(|total| total > 0) {
            let lengths = Vec::from_iter(lengths.into_iter().map(|length| length as Count));
            let starts =
                Vec::from_iter(lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length))));
            world.all_gather_varcount_into(own, &mut PartitionMut::new(&mut all[..], lengths, starts));
            return all;
        }
        // MPI counts in 32 bits, so more goes a piece at a time.
        let mut rest = &mut all[..];
        for (rank, length) in lengths.into_iter().enumerate() {
            let part = rest.split_off_mut(..length as usize).expect("the lengths add up");
            if rank == self.place[0] {
                part.copy_from_slice(own);
            }
            part.chunks_mut(Count::MAX as usize)
                .for_each(|piece| world.process_at_rank(rank as i32).broadcast_into(piece));
        }
        all
    }

    fn sum(&self, values: &mut [f32]) {
        let own = values.to_vec();
        SimpleCommunicator::world().all_reduce_into(&own[..], values, SystemOperation::sum());
    }

    fn finish(&self) {
        drop(self.universe.lock().map(|mut universe| universe.take()));
    }

    fn abort(&self, status: u8) {
        SimpleCommunicator::world().abort(status.into())
    }
}
