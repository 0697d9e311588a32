//! The processes of one job. Until [`join`] is called, and without the feature `mpi`, a process is alone.
//!
//! Every rank has to call the functions that exchange values in the same order, and from one thread at a time.

#[cfg(feature = "mpi")]
mod over_mpi;

use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::Pod;

/// What an engine does for us.
trait Link: Send + Sync {
    /// This process's place, and how many there are.
    fn place(&self) -> [usize; 2];
    fn gather(&self, own: &[u8]) -> Vec<u8>;
    fn sum(&self, values: &mut [f32]);
    fn finish(&self);
    fn abort(&self, status: u8);
}

static LINK: OnceLock<Box<dyn Link>> = OnceLock::new();

/// Whether `mpirun` or `srun` started this process as one of several.
pub fn is_one_of_several() -> bool {
    let sizes = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"].into_iter().flat_map(std::env::var);
    sizes.take(1).any(|size| size != "1")
}

/// This process's index among those that the launcher started on this node, even before [`join`]; 0 without a launcher.
pub fn get_local_rank() -> usize {
    // Slurm's variable is last, because `mpirun` inside an allocation inherits a value that is the same for all ranks.
    let variables = ["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"];
    variables.into_iter().flat_map(std::env::var).find_map(|value| value.parse().ok()).unwrap_or(0)
}

/// Connects with the other processes of the job, or says why it cannot.
pub fn join() -> Result<(), &'static str> {
    #[cfg(feature = "mpi")]
    return LINK.set(Box::new(over_mpi::Mpi::start()?)).map_err(|_| "it has joined already");
    #[cfg(not(feature = "mpi"))]
    Err("this build lacks the feature `mpi`")
}

/// Ends this process's part, once every rank does.
pub fn finish() {
    LINK.get().inspect(|link| link.finish());
}

/// Ends every process of the job, if there are others.
pub fn abort(status: u8) {
    LINK.get().inspect(|link| link.abort(status));
}

/// This process's place, from 0.
pub fn rank() -> usize {
    LINK.get().map_or(0, |link| link.place()[0])
}

/// How many processes there are.
pub fn count() -> usize {
    LINK.get().map_or(1, |link| link.place()[1])
}

/// Whether this is the one that writes files and logs.
pub fn is_leader() -> bool {
    rank() == 0
}

/// This rank's stretch of so many items.
pub fn share(items: usize) -> Range<usize> {
    items * rank() / count()..items * (rank() + 1) / count()
}

/// Every rank's values, in the ranks' order.
pub fn gather<T: Pod>(own: Vec<T>) -> Vec<T> {
    match LINK.get() {
        Some(link) => bytemuck::allocation::pod_collect_to_vec(&link.gather(bytemuck::cast_slice(&own))),
        None => own,
    }
}

/// The leader's values.
pub fn leaders<T: Pod>(own: Vec<T>) -> Vec<T> {
    gather(if is_leader() { own } else { Vec::new() })
}

/// Whether it holds on any rank.
pub fn any(holds: bool) -> bool {
    gather(vec![u8::from(holds)]).contains(&1)
}

/// Replaces each value with its sum over the ranks.
pub fn sum(values: &mut [f32]) {
    LINK.get().inspect(|link| link.sum(values));
}
