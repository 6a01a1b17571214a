//! NCCL's logs, and the output of nccl-tests.

#![no_main]

use weir_jobs::nccl;
use weir_model::input::Source;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let logs = [Source::new("log", text)];
    let _ = (nccl::first_error(&logs[0]), nccl::import(&logs, nccl::Given::default()));
    for run in nccl::runs(&logs[0]) {
        let _ = (run.defects(), run.largest(), run.groups(), run.collective());
    }
});
