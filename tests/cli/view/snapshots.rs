//! Each screen at two sizes, on real traces. After a change that is meant,
//! `INSTA_UPDATE=always cargo test --test cli view::snapshots` writes them anew.

use super::{real, view};

const OOM: &str = "tests/data/h100-oom.default.pickle";
const TRAINING: &str = "tests/data/h100-varlen.default.pickle.gz";
const KERNELS: &str = "tests/data/h100-every-kernel-call.ghtrace";

macro_rules! snapshots {
    ($($name:ident: $trace:ident $keys:literal,)*) => {$(
        #[test]
        fn $name() {
            let trace = real($trace);
            let sizes = [(80, 24), (160, 44)].map(|(width, height)| {
                let mut view = view(&trace, width, height);
                view.press($keys);
                view.text()
            });
            insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
                insta::assert_snapshot!(stringify!($name), sizes.join("\n"));
            });
        }
    )*};
}

snapshots! {
    overview: OOM "",
    overview_with_a_ledger: KERNELS "",
    map: TRAINING "2",
    map_over_time: TRAINING "+++2cv",
    buckets: TRAINING "3",
    latency: KERNELS "4",
    sites: TRAINING "5",
    sites_as_a_tree: TRAINING "5v",
    sites_as_a_flame_graph: TRAINING "5vv",
    kernels: KERNELS "6",
    findings: OOM "7",
    log: KERNELS "8",
    help: OOM "?",
}
