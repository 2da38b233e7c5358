#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    gpuheap_top_fuzz::targets::cubin(bytes);
});
