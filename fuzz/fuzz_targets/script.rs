#![no_main]

libfuzzer_sys::fuzz_target!(|script: &str| raymesh::fuzz::script(script));
