//! An NCCL communicator.
//!
//! cudarc's binding is not used because it never tries NCCL's SONAME, the only name in a runtime-only installation.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Arc, LazyLock};

use cudarc::driver::CudaStream;
use cudarc::driver::sys::{CUdeviceptr, CUstream};
use cudarc::nccl::sys::{ncclComm_t, ncclDataType_t, ncclRedOp_t, ncclUniqueId};
use libloading::Library;

const LIBRARY_NAME: &str = "libnccl.so.2";

/// The signatures are those of `nccl.h`.
struct Api {
    get_error_string: unsafe extern "C" fn(c_int) -> *const c_char,
    get_unique_id: unsafe extern "C" fn(*mut ncclUniqueId) -> c_int,
    init_rank: unsafe extern "C" fn(*mut ncclComm_t, c_int, ncclUniqueId, c_int) -> c_int,
    all_reduce: unsafe extern "C" fn(
        *const c_void,
        *mut c_void,
        usize,
        ncclDataType_t,
        ncclRedOp_t,
        ncclComm_t,
        CUstream,
    ) -> c_int,
    abort: unsafe extern "C" fn(ncclComm_t) -> c_int,
    _library: Library,
}

impl Api {
    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: NCCL's initializers have no preconditions, and `_library` keeps the functions loaded.
        unsafe {
            let library = Library::new(LIBRARY_NAME)?;
            Ok(Self {
                get_error_string: *library.get(b"ncclGetErrorString")?,
                get_unique_id: *library.get(b"ncclGetUniqueId")?,
                init_rank: *library.get(b"ncclCommInitRank")?,
                all_reduce: *library.get(b"ncclAllReduce")?,
                abort: *library.get(b"ncclCommAbort")?,
                _library: library,
            })
        }
    }

    fn check_result(&self, function: &str, code: c_int) -> Result<(), String> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: NCCL returns a static string for every code.
        let message = unsafe { CStr::from_ptr((self.get_error_string)(code)) };
        Err(format!("{function}: {}", message.to_string_lossy()))
    }
}

fn get_api() -> Result<&'static Api, String> {
    static API: LazyLock<Result<Api, libloading::Error>> = LazyLock::new(Api::load);
    API.as_ref().map_err(|error| error.to_string())
}

/// Fails if NCCL is not installed.
pub fn load_library() -> Result<(), String> {
    get_api().map(drop)
}

/// One rank creates the id, and all pass it to [`Communicator::new`].
pub fn create_unique_id() -> Result<[c_char; 128], String> {
    let (api, mut id) = (get_api()?, ncclUniqueId { internal: [0; 128] });
    // SAFETY: `id` outlives the call.
    api.check_result("ncclGetUniqueId", unsafe { (api.get_unique_id)(&mut id) })?;
    Ok(id.internal)
}

pub struct Communicator {
    api: &'static Api,
    handle: ncclComm_t,
    pub stream: Arc<CudaStream>,
}

// SAFETY: any thread may use an NCCL communicator, one at a time, and this type is not `Sync`.
unsafe impl Send for Communicator {}

impl Communicator {
    /// Blocks until all `rank_count` ranks have called it. Uses the device of `stream`.
    pub fn new(stream: Arc<CudaStream>, rank: usize, rank_count: usize, id: [c_char; 128]) -> Result<Self, String> {
        let (api, mut handle) = (get_api()?, std::ptr::null_mut());
        stream.context().bind_to_thread().map_err(|error| error.to_string())?;
        // SAFETY: `handle` outlives the call.
        let code =
            unsafe { (api.init_rank)(&mut handle, rank_count as c_int, ncclUniqueId { internal: id }, rank as c_int) };
        api.check_result("ncclCommInitRank", code)?;
        Ok(Self { api, handle, stream })
    }

    /// Enqueues an in-place sum over the ranks on `self.stream`.
    ///
    /// # Safety
    /// `buffer` must point to `len` f32 values on the device, which nothing else uses until the stream is synchronized.
    pub unsafe fn enqueue_sum(&self, buffer: CUdeviceptr, len: usize) -> Result<(), String> {
        self.stream.context().bind_to_thread().map_err(|error| error.to_string())?;
        let (buffer, dtype, stream) = (buffer as *mut c_void, ncclDataType_t::ncclFloat32, self.stream.cu_stream());
        // SAFETY: guaranteed by the caller.
        let code =
            unsafe { (self.api.all_reduce)(buffer, buffer, len, dtype, ncclRedOp_t::ncclSum, self.handle, stream) };
        self.api.check_result("ncclAllReduce", code)
    }
}

impl Drop for Communicator {
    /// Also cancels an enqueued sum that waits for a failed rank.
    fn drop(&mut self) {
        // SAFETY: `handle` is valid, and is not used again.
        unsafe { (self.api.abort)(self.handle) };
    }
}
