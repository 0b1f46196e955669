//! Tells a program's own code from what was installed.
//!
//! It goes by paths alone, so a trace that is read on another machine gets the same lines.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::Frame;

/// Python's packages and standard library, the system's folders, and ROCm's.
const FOLDERS: &str = r"
    /(site|dist)-packages/ | ^<frozen\x20 | /lib(64)?/python3(\.[0-9]+t?|[0-9]+t?\.zip)/
    | ^(/usr)?/(lib|lib64|include)/ | ^/opt/rocm(-[^/]*)?/";

/// The headers of compilers and of ROCm, wherever they are. Their code is inlined into the program's.
const HEADERS: &str = r"
    /lib/(clang|gcc)/ | /include/(c\+\+|hip|hsa|hipcub|rocprim|rocrand|rocwmma|thrust|ck|ck_tile)/";

/// The libraries of the system, of Python and of ROCm, wherever they are.
const LIBRARIES: &str = r"
    /(ld-linux[^/]* | python[0-9.]*t?)$
    | /lib(c|dl|ffi|gcc_s|gomp|omp|pthread|stdc\+\+|c\+\+|python[0-9.]*t?
        |amdhip64|amd_comgr|hsa-runtime64|rccl|MIOpen|migraphx\w*|rocprofiler|roctracer64|roctx64
        |(hip|roc)(blas|blaslt|fft|rand|rtc|solver|sparse|sparselt|tensor))([-.][^/]*)?\.so[^/]*$";

/// The compiler makes such a function for each kernel. Its line is the kernel's, not the launch's.
const KERNEL_STUB: &str = "__device_stub__";

fn any_of(patterns: [&str; 2]) -> Regex {
    Regex::new(&format!("(?x){}", patterns.join("|"))).expect("the patterns are valid")
}

/// The index of the innermost frame that has a line of the program's own.
///
/// Packages generate code under names such as `<string>`, but so does `python -c`. Such a frame
/// therefore counts only in a stack without a file of the program's.
pub fn innermost_own(frames: &[Arc<Frame>]) -> Option<usize> {
    let is_generated = |frame: &Frame| frame.file.as_ref().is_some_and(|it| it.starts_with('<'));
    let innermost =
        |generated| frames.iter().rposition(|it| is_generated(it) == generated && is_own(it));
    innermost(false).or_else(|| innermost(true))
}

fn is_own(frame: &Frame) -> bool {
    static SOURCES: LazyLock<Regex> = LazyLock::new(|| any_of([FOLDERS, HEADERS]));
    static BINARIES: LazyLock<Regex> = LazyLock::new(|| any_of([FOLDERS, LIBRARIES]));
    let Frame { function, file: Some(file), line: Some(_), address } = frame else { return false };
    !SOURCES.is_match(file)
        && !address.as_ref().is_some_and(|address| BINARIES.is_match(&address.binary))
        && !function.contains(KERNEL_STUB)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{CodeAddress, Stack};

    fn python(file: &str) -> Frame {
        Frame::in_source("f".into(), file.into(), 1)
    }

    fn native(file: &str, binary: &str) -> Frame {
        Frame { address: Some(CodeAddress { binary: binary.into(), offset: 16 }), ..python(file) }
    }

    #[test]
    fn packages_and_the_standard_library_are_not_the_programs() {
        for file in [
            "/venv/lib/python3.12/site-packages/torch/_ops.py",
            "/usr/local/lib/python3.10/dist-packages/vllm/worker.py",
            "/home/ada/.pyenv/versions/3.13.0/lib/python3.13/threading.py",
            "/opt/python/lib/python311.zip/os.py",
            "/usr/lib64/python3.11/runpy.py",
            "<frozen importlib._bootstrap>",
        ] {
            assert!(!is_own(&python(file)), "{file}");
        }
        for file in ["/app/lib/model.py", "/usr/src/app/train.py", "/opt/rocm_demo/a.py", "a.py"] {
            assert!(is_own(&python(file)), "{file}");
        }
    }

    #[test]
    fn the_system_and_rocm_are_not_the_programs() {
        for (file, binary) in [
            ("/opt/rocm-7.1.0/include/hip/hip_runtime.h", "/app/solver"),
            ("/conda/include/rocprim/device/device_scan.hpp", "/app/solver"),
            ("/usr/bin/../lib/gcc/x86_64-linux-gnu/12/include/c++/12/thread", "/app/solver"),
            ("/build/clr/hip_module.cpp", "/conda/lib/libamdhip64.so.7.1"),
            ("/build/rocblas/gemm.cpp", "/conda/lib/librocblas-8a1f.so.5"),
            ("/build/Python/ceval.c", "/conda/bin/python3.12"),
            ("/build/callproc.c", "/conda/lib/python3.12/lib-dynload/_ctypes.so"),
            ("./csu/libc-start.c", "/usr/lib/x86_64-linux-gnu/libc.so.6"),
        ] {
            assert!(!is_own(&native(file, binary)), "{file}");
        }
        for binary in ["/app/librocket.so", "/app/libcore.so.1", "/usr/local/bin/solver"] {
            assert!(is_own(&native("/app/include/step.h", binary)), "{binary}");
        }
        let stub = Frame { function: "__device_stub__add".into(), ..native("/a.hip", "/a") };
        assert!(!is_own(&stub));
    }

    #[test]
    fn generated_code_has_the_line_only_where_no_file_has() {
        let file_of = |files: &[&str]| {
            let stack: Stack = files.iter().map(|file| python(file)).collect();
            stack.line().map(|line| line.file.to_string())
        };
        let package = "/x/site-packages/p.py";
        assert_eq!(file_of(&["/a.py", "/b.py", "<string>", package]).unwrap(), "/b.py");
        assert_eq!(file_of(&["<string>", package]).unwrap(), "<string>");
        assert_eq!(file_of(&["<frozen runpy>", package]), None);
        assert_eq!(file_of(&[]), None);
    }
}
