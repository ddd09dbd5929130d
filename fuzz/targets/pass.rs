#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| bot_filter::fuzzing::pass(input));
