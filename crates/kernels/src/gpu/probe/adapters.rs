//! Enumerates wgpu's adapters, and opens the selected one.

use std::sync::{Mutex, OnceLock};

use burn::tensor::wgpu::WgpuBackend;
use burn::tensor::wgpu::wgpu::{AdapterInfo, Backend, DeviceType, Instance, InstanceDescriptor};
use burn::tensor::{Device, DeviceKind};
use cubecl::ir::PciVendor;

use super::visibility::{AdapterIdentity, list_visible_adapters};
use super::{OpenedDevices, configure_cubecl, nvidia_driver, open_once, probe_device, select_index};
use crate::device::{Found, OpenError};

/// In order of preference. OpenGL lacks features that the kernels need.
const APIS: [(WgpuBackend, Backend); 3] =
    [(WgpuBackend::Vulkan, Backend::Vulkan), (WgpuBackend::Metal, Backend::Metal), (WgpuBackend::Dx12, Backend::Dx12)];

#[derive(Clone)]
struct Adapter {
    api: WgpuBackend,
    /// Burn's selector: the device type, and the index among the API's adapters of that type.
    kind: DeviceKind,
    info: AdapterInfo,
}

/// The adapters of one API.
struct ApiAdapters {
    /// The visible GPUs, each with its adapter or the reason why that is unknown.
    hardware: Vec<Result<Adapter, String>>,
    software: Option<Adapter>,
}

/// Opens a visible GPU through the first API where that succeeds. A software adapter is used only if none is visible.
pub fn open_wgpu(requested_index: Option<usize>, allow_software: bool) -> Found {
    static ADAPTERS: [OnceLock<ApiAdapters>; APIS.len()] = [const { OnceLock::new() }; APIS.len()];
    // Enumeration loads every driver, which takes time and makes Mesa print errors on a server.
    let has_gpu = ["/dev/dri", "/dev/nvidiactl", "/dev/dxg"].iter().any(|node| std::path::Path::new(node).exists());
    if cfg!(target_os = "linux") && !has_gpu && !allow_software {
        return Err(OpenError::Absent("this machine has no GPU".into()));
    }
    let iterate_apis = || ADAPTERS.iter().zip(APIS).map(|(cell, api)| cell.get_or_init(|| enumerate_adapters(api)));
    let hardware = iterate_apis().map(|api| &api.hardware).filter(|gpus| !gpus.is_empty());
    let open_software = || {
        let software = iterate_apis().filter_map(|api| api.software.clone());
        find_first_success(software.map(|adapter| open_selected(&[Ok(adapter)], requested_index)))
    };
    find_first_success(hardware.map(|gpus| open_selected(gpus, requested_index)))
        .or_else(|| allow_software.then(open_software).flatten())
        .unwrap_or_else(|| Err(OpenError::Absent("no visible Vulkan, Metal or DirectX 12 adapter was found".into())))
}

/// Without a success, returns the first failure.
fn find_first_success(mut attempts: impl Iterator<Item = Found>) -> Option<Found> {
    let first = attempts.next()?;
    Some(first.or_else(|error| attempts.find_map(Result::ok).ok_or(error)))
}

fn enumerate_adapters((api, backend): (WgpuBackend, Backend)) -> ApiAdapters {
    let mut infos = Vec::new();
    if Instance::enabled_backend_features().contains(backend.into()) {
        let descriptor =
            InstanceDescriptor { backends: backend.into(), ..InstanceDescriptor::new_without_display_handle() };
        let adapters = cubecl::future::block_on(Instance::new(descriptor).enumerate_adapters(backend.into()));
        infos.extend(adapters.iter().map(|adapter| adapter.get_info()));
    }
    let list_type = |device_type: DeviceType, to_kind: fn(usize) -> DeviceKind| {
        let of_type = infos.iter().filter(|info| info.device_type == device_type).enumerate();
        Vec::from_iter(of_type.map(|(index, info)| Adapter { api, kind: to_kind(index), info: info.clone() }))
    };
    let gpus = [
        list_type(DeviceType::DiscreteGpu, DeviceKind::DiscreteGpu),
        list_type(DeviceType::IntegratedGpu, DeviceKind::IntegratedGpu),
        list_type(DeviceType::VirtualGpu, DeviceKind::VirtualGpu),
    ]
    .concat();
    let identities = Vec::from_iter(gpus.iter().map(|Adapter { info, .. }| AdapterIdentity {
        is_nvidia: info.vendor == PciVendor::Nvidia.id(),
        // Through DirectX 12, wgpu reports one address for all GPUs of the same model.
        pci_address: info.device_pci_bus_id.parse().ok().filter(|_| backend == Backend::Vulkan),
    }));
    let variable = std::env::var_os("CUDA_VISIBLE_DEVICES").map(|value| value.to_string_lossy().into_owned());
    let visible = list_visible_adapters(&identities, variable.as_deref(), nvidia_driver::list_visible_addresses);
    ApiAdapters {
        hardware: visible.into_iter().map(|index| index.map(|index| gpus[index].clone())).collect(),
        software: list_type(DeviceType::Cpu, |_| DeviceKind::Cpu).into_iter().next(),
    }
}

fn open_selected(gpus: &[Result<Adapter, String>], requested_index: Option<usize>) -> Found {
    static OPENED: OpenedDevices<(WgpuBackend, DeviceKind)> = Mutex::new(Vec::new());
    // Ranks share the discrete GPUs rather than wait for one rank on an integrated GPU.
    let get_type =
        |gpu: &Result<Adapter, String>| gpu.as_ref().map_or(DeviceType::DiscreteGpu, |gpu| gpu.info.device_type);
    let default_count = gpus.iter().take_while(|gpu| get_type(gpu) == get_type(&gpus[0])).count();
    let index = select_index(requested_index, halflit_ranks::get_local_rank(), default_count, gpus.len())?;
    let Adapter { api, kind, info } = gpus[index].clone().map_err(OpenError::Unusable)?;
    open_once(&OPENED, (api, kind.clone()), || {
        configure_cubecl();
        let initialized = Device::wgpu_options().graphics_api(api).device_kind(kind).init_with_setup();
        let (device, setup) = initialized.map_err(|error| OpenError::Unusable(error.to_string()))?;
        // CubeCL enumerates the adapters again, and no API guarantees their order.
        let actual = setup.adapter.get_info();
        if (&actual.name, &actual.device_pci_bus_id) != (&info.name, &info.device_pci_bus_id) {
            return Err(OpenError::Unusable(format!(
                "the adapter order changed: expected {} {}, but opened {} {}",
                info.name, info.device_pci_bus_id, actual.name, actual.device_pci_bus_id
            )));
        }
        probe_device(device, &format!("{api:?}"), get_driver_version(&info), info.device_type != DeviceType::Cpu)
    })
}

fn get_driver_version(info: &AdapterInfo) -> Option<String> {
    if info.backend == Backend::Metal {
        // Metal reports no driver version, and is updated with the operating system.
        return std::fs::read_to_string("/System/Library/CoreServices/SystemVersion.plist").ok();
    }
    Some(format!("{} {}", info.driver, info.driver_info)).filter(|version| !version.trim().is_empty())
}
