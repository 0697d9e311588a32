//! Queries NVIDIA's driver library, which is loaded at run time so that a build without CUDA can use it too.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::LazyLock;

use libloading::{Library, Symbol};

const LIBRARY_NAME: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// Never unloaded, because `cuInit` starts threads.
// SAFETY: the driver's initializers have no preconditions.
static LIBRARY: LazyLock<Result<Library, libloading::Error>> = LazyLock::new(|| unsafe { Library::new(LIBRARY_NAME) });

/// Calls the function `name` through `call`, and converts its `CUresult`.
///
/// # Safety
/// `Function` must be the signature of `name`.
unsafe fn call_driver<Function>(name: &str, call: impl FnOnce(Symbol<Function>) -> c_int) -> Result<(), String> {
    let library = LIBRARY.as_ref().map_err(|_| format!("{LIBRARY_NAME} was not found"))?;
    // SAFETY: guaranteed by the caller.
    match call(unsafe { library.get(name.as_bytes()) }.map_err(|error| error.to_string())?) {
        0 => Ok(()),
        code => Err(format!("{name} returned CUDA error {code}")),
    }
}

/// The CUDA version that the driver supports and, on Linux, the kernel module's version.
#[cfg(feature = "cuda")]
pub fn get_version() -> Option<String> {
    let mut version = 0;
    // SAFETY: the signature is that of `cuda.h`.
    unsafe { call_driver::<unsafe extern "C" fn(*mut c_int) -> c_int>("cuDriverGetVersion", |get| get(&mut version)) }
        .ok()?;
    let module_version = std::fs::read_to_string("/proc/driver/nvidia/version").unwrap_or_default();
    Some(format!("CUDA {version} {}", module_version.lines().next().unwrap_or_default()))
}

/// The PCI address of each GPU that `CUDA_VISIBLE_DEVICES` selects, in CUDA's order.
#[cfg(feature = "wgpu")]
pub fn list_visible_addresses() -> Result<Vec<cubecl::ir::PciAddress>, String> {
    use std::ffi::{CStr, c_char, c_uint};

    const CUDA_ERROR_NO_DEVICE: c_int = 100;
    type Init = unsafe extern "C" fn(c_uint) -> c_int;
    type GetCount = unsafe extern "C" fn(*mut c_int) -> c_int;
    type GetDevice = unsafe extern "C" fn(*mut c_int, c_int) -> c_int;
    type GetBusId = unsafe extern "C" fn(*mut c_char, c_int, c_int) -> c_int;

    let (mut init_code, mut gpu_count) = (0, 0);
    // SAFETY: the signature is that of `cuda.h`.
    let initialized = unsafe {
        call_driver::<Init>("cuInit", |init| {
            init_code = init(0);
            init_code
        })
    };
    if init_code == CUDA_ERROR_NO_DEVICE {
        return Ok(Vec::new());
    }
    initialized?;
    // SAFETY: likewise.
    unsafe { call_driver::<GetCount>("cuDeviceGetCount", |get| get(&mut gpu_count)) }?;
    let get_address = |ordinal| {
        let (mut device, mut bus_id) = (0, [0_u8; 32]);
        // SAFETY: likewise, and the buffer's length is passed with it.
        unsafe {
            call_driver::<GetDevice>("cuDeviceGet", |get| get(&mut device, ordinal))?;
            call_driver::<GetBusId>("cuDeviceGetPCIBusId", |get| {
                get(bus_id.as_mut_ptr().cast(), bus_id.len() as c_int, device)
            })?;
        }
        let bus_id = CStr::from_bytes_until_nul(&bus_id).unwrap_or_default().to_string_lossy();
        bus_id.parse().map_err(|_| format!("CUDA device {ordinal} has the invalid PCI address {bus_id:?}"))
    };
    (0..gpu_count).map(get_address).collect()
}
