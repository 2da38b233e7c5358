//! The second capture route: CUPTI's callbacks drive the same observers as the hooks do.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use std::sync::atomic::Ordering::Relaxed;

use super::driver::query;
use super::driver::sys::{CUDA_ERROR_DEINITIALIZED, CUDA_ERROR_NOT_INITIALIZED, CUresult};
use super::guard::{Inside, Uncancellable, contained};
use super::hook::{After, Hook};
use super::{hooks, session};
use crate::wire::env;
use sys::{CUPTI_API_ENTER, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_SUCCESS, CUpti_CallbackData, Cupti};

#[allow(
    unused,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    clippy::all,
    clippy::undocumented_unsafe_blocks
)]
mod sys {
    include!("../../bindings/cupti_sys.rs");
}

/// Well above the number of driver functions.
const CALLBACK_IDS: u32 = 2048;

/// Indexed by callback id.
static OBSERVERS: OnceLock<Vec<Option<&Hook>>> = OnceLock::new();

thread_local! {
    static CALLED_BACK: Cell<bool> = const { Cell::new(false) };
}

/// Makes a call that CUPTI should deliver. Another tool can shut CUPTI down without a word, and the
/// hooks must then take over.
pub fn expect_callback(real: impl FnOnce() -> CUresult) -> CUresult {
    CALLED_BACK.set(false);
    let result = real();
    if !CALLED_BACK.get()
        && !matches!(result, CUDA_ERROR_NOT_INITIALIZED | CUDA_ERROR_DEINITIALIZED)
    {
        take_over();
    }
    result
}

#[cold]
#[inline(never)]
fn take_over() {
    hooks().for_each(|hook| hook.by_cupti.store(false, Relaxed));
    contained(|| {
        if let Some(session) = session::get() {
            session.header().count_lost(1);
            session.warn("another tool took CUPTI over, so the hooks recorded from then on".into());
        }
    });
}

/// The driver calls this as it starts, because `CUDA_INJECTION64_PATH` names this library.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    let _inside = Inside::enter();
    contained(|| {
        if let Some(session) = session::get()
            && let Err(reason) = subscribe()
        {
            session
                .warn(format!("CUPTI could not be used ({reason}), so the hooks recorded instead"));
        }
    });
    1
}

fn subscribe() -> Result<(), String> {
    let _uncancellable = Uncancellable::begin();
    // SAFETY: loading CUPTI runs only its own initialisers, and the bindings are its own.
    let cupti = candidates().iter().find_map(|path| unsafe { Cupti::new(path) }.ok());
    let cupti: &Cupti =
        Box::leak(Box::new(cupti.ok_or("libcupti was not found; name it with --cupti-path")?));
    let check = |result| match result {
        CUPTI_SUCCESS => Ok(()),
        sys::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => {
            Err("another tool holds it".to_owned())
        }
        // SAFETY: CUPTI gives a static string.
        _ => Err(unsafe {
            query(|text| cupti.cuptiGetResultString(result, text)).map(|text| CStr::from_ptr(text))
        }
        .map_or_else(|| format!("error {result}"), |text| text.to_string_lossy().into_owned())),
    };
    let observer = |id| {
        // SAFETY: CUPTI gives a static string.
        let name = unsafe {
            CStr::from_ptr(query(|name| {
                cupti.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, name)
            })?)
        };
        hooks().find(|hook| hook.symbol == name && hook.from_params.is_some())
    };

    let mut subscriber = std::ptr::null_mut();
    // SAFETY: the callback has CUPTI's signature, and this library is never unloaded.
    check(unsafe { cupti.cuptiSubscribe(&mut subscriber, Some(callback), std::ptr::null_mut()) })?;
    let observers = OBSERVERS.get_or_init(|| (0..CALLBACK_IDS).map(observer).collect());
    for (id, hook) in (0..).zip(observers).filter_map(|(id, hook)| Some((id, (*hook)?))) {
        // SAFETY: the subscriber is the one just made.
        check(unsafe { cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id) })?;
        hook.by_cupti.store(true, Relaxed);
    }
    Ok(())
}

/// The given path alone; or else the loader's own search, toolkits, and pip wheels.
fn candidates() -> Vec<PathBuf> {
    if let Some(given) = std::env::var_os(env::CUPTI).filter(|path| !path.is_empty()) {
        return vec![given.into()];
    }
    let named = |name| std::env::var_os(name).map(PathBuf::from);
    let roots = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(named)
        .chain(["/usr/local/cuda".into()]);
    let toolkits =
        roots.flat_map(|root| ["lib64", "lib", "extras/CUPTI/lib64"].map(|lib| root.join(lib)));

    // A Python environment is the folder above a `bin` on the path.
    let path = std::env::var_os("PATH").unwrap_or_default();
    let versions =
        |bin: PathBuf| std::fs::read_dir(bin.with_file_name("lib")).into_iter().flatten().flatten();
    let is_python =
        |entry: &std::fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b"python3");
    let packages = std::env::split_paths(&path)
        .flat_map(versions)
        .filter(is_python)
        .map(|entry| entry.path().join("site-packages"));
    let wheels = packages.flat_map(|packages| {
        ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"].map(|lib| packages.join(lib))
    });

    let folders: Vec<_> = [PathBuf::new()].into_iter().chain(toolkits).chain(wheels).collect();
    let in_each = |name| folders.iter().map(move |folder| Path::join(folder, name));
    ["libcupti.so.13", "libcupti.so.12"].into_iter().flat_map(in_each).collect()
}

unsafe extern "C" fn callback(
    _: *mut c_void,
    domain: sys::CUpti_CallbackDomain,
    id: u32,
    data: *const c_void,
) {
    let observer =
        OBSERVERS.get().and_then(|observers| (*observers.get(id as usize)?)?.from_params);
    let (Some(observer), true) = (observer, domain == CUPTI_CB_DOMAIN_DRIVER_API) else {
        return;
    };
    let Some(_inside) = Inside::enter() else { return };
    CALLED_BACK.set(true);
    // SAFETY: in this domain the data is of this type. Its `correlationData` is the subscriber's own
    // from a call's entry to its exit, and holds zero or the box put there on entry.
    contained(|| unsafe {
        let call = &*data.cast::<CUpti_CallbackData>();
        if call.callbackSite == CUPTI_API_ENTER {
            *call.correlationData = 0;
            if let Some(session) = session::get() {
                *call.correlationData =
                    Box::into_raw(Box::new(observer(session, call.functionParams))) as u64;
            }
        } else if let after @ 1.. = call.correlationData.replace(0) {
            Box::from_raw(after as *mut Box<dyn After>)(
                *call.functionReturnValue.cast::<CUresult>(),
            );
        }
    });
}
