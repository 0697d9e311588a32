//! The numerical self-test that a GPU must pass before `auto` uses it, and the cache of its results.

use std::collections::BTreeMap;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use burn::tensor::DType;
use halflit_data::{cache_folder, hex};
use halflit_kernels::check::{self, Finding};
use halflit_kernels::device::{GpuIdentity, Opened};
use sha2::{Digest, Sha256};

/// Compares the GPU's kernels in `dtype` with the CPU, at most once per process. The error names the failed operation.
pub fn verify_gpu(gpu: &Opened, dtype: DType) -> Result<(), String> {
    static RESULTS: Mutex<BTreeMap<String, Result<(), String>>> = Mutex::new(BTreeMap::new());
    let run_test = || {
        tracing::info!("running the self-test of {} in {}", gpu.description, dtype.name());
        find_failure(|| check::operations(gpu.device.clone(), dtype))
    };
    let run_cached = || match gpu.identity.as_ref().and_then(|gpu| compute_cache_key(gpu, dtype, buildid::build_id())) {
        Some(key) => run_unless_passed(&cache_folder().join("self-tests").join(key), run_test),
        None => run_test(),
    };
    let mut results = RESULTS.lock().unwrap_or_else(PoisonError::into_inner);
    results.entry(format!("{:?} {dtype:?}", gpu.device)).or_insert_with(run_cached).clone()
}

/// `None` if the driver version or the build is unknown, since an update of it could not invalidate the entry.
fn compute_cache_key(gpu: &GpuIdentity, dtype: DType, build_id: Option<&[u8]>) -> Option<String> {
    let fields = serde_json::json!([gpu.name, gpu.api, gpu.driver_version.as_ref()?, dtype.name(), build_id?]);
    Some(hex(&Sha256::digest(fields.to_string())))
}

/// An empty file at `marker_path` records a pass. A failure is not recorded, because it may be transient.
fn run_unless_passed(marker_path: &Path, run_test: impl FnOnce() -> Result<(), String>) -> Result<(), String> {
    if marker_path.exists() {
        return Ok(());
    }
    run_test()?;
    if let Err(error) = fs::create_dir_all(marker_path.with_file_name("")).and_then(|()| fs::write(marker_path, "")) {
        tracing::debug!("cannot cache the self-test result in {}: {error}", marker_path.display());
    }
    Ok(())
}

/// Stops at the first finding outside its tolerance, or at a panic.
fn find_failure<Findings: Iterator<Item = Finding>>(run_checks: impl FnOnce() -> Findings) -> Result<(), String> {
    let mut current_operation = "the first operation".to_owned();
    let failure = catch_unwind(AssertUnwindSafe(|| {
        let mut findings =
            run_checks().inspect(|finding| current_operation = format!("the operation after {:?}", finding.name));
        findings.find(|finding| !finding.passed())
    }));
    match failure {
        Ok(None) => Ok(()),
        Ok(Some(finding)) => Err(format!(
            "{:?} has a relative error of {:.1e}, with a tolerance of {:.0e}",
            finding.name, finding.error, finding.tolerance
        )),
        Err(_) => Err(format!("{current_operation} panicked")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_changes_the_cache_key() {
        let compute_key = |name: &str, api: &str, driver_version: Option<&str>, dtype, build_id: Option<&[u8]>| {
            let gpu =
                GpuIdentity { name: name.into(), api: api.into(), driver_version: driver_version.map(Into::into) };
            compute_cache_key(&gpu, dtype, build_id)
        };
        let key = compute_key("H100", "CUDA", Some("580"), DType::BF16, Some(b"a")).unwrap();
        assert_eq!(compute_key("H100", "CUDA", Some("580"), DType::BF16, Some(b"a")).unwrap(), key);
        for other_key in [
            compute_key("H200", "CUDA", Some("580"), DType::BF16, Some(b"a")),
            compute_key("H100", "Vulkan", Some("580"), DType::BF16, Some(b"a")),
            compute_key("H100", "CUDA", Some("581"), DType::BF16, Some(b"a")),
            compute_key("H100", "CUDA", Some("580"), DType::F16, Some(b"a")),
            compute_key("H100", "CUDA", Some("580"), DType::BF16, Some(b"b")),
        ] {
            assert_ne!(other_key.unwrap(), key);
        }
        assert_eq!(compute_key("H100", "CUDA", None, DType::BF16, Some(b"a")), None);
        assert_eq!(compute_key("H100", "CUDA", Some("580"), DType::BF16, None), None);
    }

    #[test]
    fn only_a_pass_is_cached() {
        let directory = tempfile::tempdir().unwrap();
        let marker_path = directory.path().join("self-tests/key");
        for _ in 0..2 {
            assert!(run_unless_passed(&marker_path, || Err("mismatch".into())).is_err());
        }
        assert_eq!(run_unless_passed(&marker_path, || Ok(())), Ok(()));
        assert_eq!(run_unless_passed(&marker_path, || panic!("the test ran again")), Ok(()));
    }

    #[test]
    fn a_mismatch_a_nan_and_a_panic_are_failures() {
        let run = |errors: [Option<f32>; 2]| {
            let make_finding =
                |(name, error): (_, Option<f32>)| Finding { name, error: error.unwrap(), tolerance: 0.1 };
            find_failure(|| ["convolution", "pooling"].into_iter().zip(errors).map(make_finding))
        };
        assert_eq!(run([Some(0.0), Some(0.1)]), Ok(()));
        assert!(run([Some(0.0), Some(0.2)]).unwrap_err().starts_with("\"pooling\""));
        assert!(run([Some(f32::NAN), Some(0.0)]).unwrap_err().starts_with("\"convolution\""));
        assert_eq!(run([Some(0.0), None]).unwrap_err(), "the operation after \"convolution\" panicked");
    }
}
