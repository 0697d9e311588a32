//! Applies `CUDA_VISIBLE_DEVICES` to wgpu's adapters, which ignore it although schedulers assign GPUs with it.
//!
//! The variable's indices follow CUDA's order, which need not be Vulkan's. So the CUDA driver resolves indices and
//! UUIDs, and adapters are matched by PCI address.

use cubecl::ir::PciAddress;

/// The properties of a hardware adapter that decide its visibility.
#[derive(Clone, Copy, Debug)]
pub struct AdapterIdentity {
    pub is_nvidia: bool,
    pub pci_address: Option<PciAddress>,
}

/// The value of `CUDA_VISIBLE_DEVICES`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Filter {
    Unset,
    HidesAll,
    /// A MIG instance has its parent GPU's PCI address, so matching by address would use the whole GPU.
    MigInstance,
    IndicesOrUuids,
}

/// CUDA ignores everything from the first invalid entry on.
fn parse_filter(variable: Option<&str>) -> Filter {
    let Some(variable) = variable.map(str::trim) else { return Filter::Unset };
    match variable {
        _ if variable.is_empty() || variable.starts_with('-') => Filter::HidesAll,
        _ if variable.contains("MIG-") => Filter::MigInstance,
        _ => Filter::IndicesOrUuids,
    }
}

/// For each visible GPU, its index in `adapters` or the reason why it cannot be identified.
///
/// With the variable set, NVIDIA GPUs come first and have the indices that they have in CUDA.
pub fn list_visible_adapters(
    adapters: &[AdapterIdentity],
    variable: Option<&str>,
    list_cuda_addresses: impl FnOnce() -> Result<Vec<PciAddress>, String>,
) -> Vec<Result<usize, String>> {
    let (nvidia_indices, other_indices): (Vec<_>, Vec<_>) =
        (0..adapters.len()).partition(|&index| adapters[index].is_nvidia);
    let find_adapter = |address: PciAddress| {
        let matches = nvidia_indices.iter().filter(|&&index| adapters[index].pci_address == Some(address));
        matches.copied().next().ok_or_else(|| format!("no adapter reports the PCI address {address}"))
    };
    let nvidia_gpus = match parse_filter(variable) {
        Filter::Unset => return (0..adapters.len()).map(Ok).collect(),
        _ if nvidia_indices.is_empty() => Vec::new(),
        Filter::HidesAll => Vec::new(),
        Filter::MigInstance => vec![Err("a MIG instance requires CUDA".into())],
        Filter::IndicesOrUuids => match list_cuda_addresses() {
            Ok(addresses) => addresses.into_iter().map(find_adapter).collect(),
            Err(reason) => vec![Err(reason)],
        },
    };
    let add_context =
        |reason| format!("CUDA_VISIBLE_DEVICES={} cannot be mapped to an adapter: {reason}", variable.unwrap_or(""));
    nvidia_gpus.into_iter().map(|gpu| gpu.map_err(add_context)).chain(other_indices.into_iter().map(Ok)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_address(bus: u8) -> PciAddress {
        PciAddress { domain: 0, bus, device: 0, function: 0 }
    }

    /// NVIDIA adapters on buses 1 and 2, and another vendor's on bus 3.
    fn make_adapters() -> [AdapterIdentity; 3] {
        [1, 2, 3].map(|bus| AdapterIdentity { is_nvidia: bus < 3, pci_address: Some(make_address(bus)) })
    }

    #[test]
    fn the_variable_is_classified() {
        assert_eq!(parse_filter(None), Filter::Unset);
        for (variable, expected) in [
            ("", Filter::HidesAll),
            (" ", Filter::HidesAll),
            ("-1", Filter::HidesAll),
            ("-1,0", Filter::HidesAll),
            ("1,-1,0", Filter::IndicesOrUuids),
            ("GPU-8932f937", Filter::IndicesOrUuids),
            ("MIG-c6d4f1ef-42e4-5de3-91c7-45d71c87eb3f", Filter::MigInstance),
        ] {
            assert_eq!(parse_filter(Some(variable)), expected, "{variable:?}");
        }
    }

    #[test]
    fn the_driver_is_loaded_only_to_resolve_indices_or_uuids() {
        let list = |adapters, variable| list_visible_adapters(adapters, variable, || panic!("the driver was loaded"));
        let adapters = make_adapters();
        assert_eq!(list(&adapters, None), [Ok(0), Ok(1), Ok(2)]);
        assert_eq!(list(&adapters, Some("")), [Ok(2)]);
        assert_eq!(list(&adapters, Some("-1")), [Ok(2)]);
        assert_eq!(list(&adapters[2..], Some("0")), [Ok(0)]);
    }

    #[test]
    fn adapters_follow_cuda_order() {
        let list = |variable, buses: &[u8]| {
            let addresses = buses.iter().copied().map(make_address).collect();
            list_visible_adapters(&make_adapters(), Some(variable), || Ok(addresses))
        };
        assert_eq!(list("0", &[2]), [Ok(1), Ok(2)]);
        assert_eq!(list("GPU-b,GPU-a", &[2, 1]), [Ok(1), Ok(0), Ok(2)]);
        assert_eq!(list("7", &[]), [Ok(2)]);
    }

    #[test]
    fn an_uncertain_mapping_is_an_error_at_that_index() {
        let without_address = [AdapterIdentity { is_nvidia: true, pci_address: None }];
        for (adapters, variable, addresses, cause) in [
            (&without_address[..], "0", Ok(vec![make_address(1)]), "PCI address 0000:01:00.0"),
            (&make_adapters()[..], "0", Ok(vec![make_address(9)]), "PCI address 0000:09:00.0"),
            (&make_adapters()[..], "0", Err("libcuda.so.1 was not found".to_owned()), "libcuda.so.1"),
            (&make_adapters()[..], "MIG-1", Ok(vec![make_address(1)]), "MIG instance"),
        ] {
            let error = list_visible_adapters(adapters, Some(variable), || addresses).remove(0).unwrap_err();
            assert!(error.contains(cause) && error.contains(&format!("CUDA_VISIBLE_DEVICES={variable}")), "{error}");
        }
    }
}
