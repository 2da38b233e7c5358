//! Predictions against what the same programs really took under each setting.

use serde_json::{Value, json};

use crate::import::made::{entry, segment, snapshot};
use crate::import::{data, expected};
use crate::support::{MIB, Scratch, TRACE, assert_has, source, stderr};

fn whatif(file: &str, options: &[&str]) -> Value {
    let args = [&["whatif", file, "--format", "json"], options].concat();
    serde_json::from_str(&Scratch::new().stdout(&args)).unwrap()
}

#[test]
fn predictions_equal_the_real_reruns() {
    let mut checked = 0;
    for (name, facts) in expected(&source("tests/data")) {
        let Some(real) = facts["real_peak_reserved"].as_object() else { continue };
        let memory = facts.get("memory").map(|bytes| format!("--memory={bytes}"));
        let options: Vec<_> =
            real.keys().map(|config| format!("--config={config}")).chain(memory).collect();
        let answer = whatif(&data(&name), &options.iter().map(String::as_str).collect::<Vec<_>>());
        for (index, (config, peak)) in real.iter().enumerate() {
            assert_has(
                &answer["results"][index],
                json!({ "config": config, "peak_reserved": peak }),
            );
            checked += 1;
        }
    }
    assert_eq!(checked, 21);
}

#[test]
fn an_expandable_recording_predicts_the_default() {
    let answer = whatif(&data("h100-varlen.expandable.pickle.gz"), &["--config", "default"]);
    assert_has(
        &answer["results"][0],
        json!({ "peak_reserved": 3_317_694_464u64, "driver_calls": 51, "fits": null }),
    );
}

#[test]
fn a_run_under_an_unstated_cap_is_reproduced() {
    let answer = whatif(&data("h200-streams.default.pickle.gz"), &["--config", "default"]);
    assert_has(
        &answer["results"][0],
        json!({ "peak_reserved": 1_266_679_808, "driver_calls": 76, "fits": true }),
    );
    assert_eq!(answer["heaps"][0]["memory_inferred"], true);
}

#[test]
fn a_live_recording_is_simulated_from_its_tensors_and_not_its_segments() {
    let answer =
        whatif(source("traces/torch-training.ghtrace").to_str().unwrap(), &["--config", "default"]);
    let [heap] = &answer["heaps"].as_array().unwrap()[..] else { panic!("{answer}") };
    let peaks = [&answer["results"][0], &heap["recorded"]]
        .map(|each| each["peak_reserved"].as_f64().unwrap());
    assert!(heap["kind"] == "torch" && (peaks[0] / peaks[1] - 1.0).abs() < 0.01, "{answer}");
}

#[test]
fn a_search_ends_with_the_line_to_paste() {
    let search = |name| Scratch::new().stdout(&["whatif", &data(name)]);
    let paste = "\n  PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True\n";
    assert!(search("h200-experts.default.pickle.gz").ends_with(paste));
    assert!(search("h100-oom.default.pickle").ends_with(paste));
    assert!(
        search("h100-varlen.expandable.pickle.gz")
            .contains("No setting beats the recorded run's peak.")
    );
}

#[test]
fn a_request_that_failed_is_tried_again() {
    let fits = |config, memory| {
        whatif(&data("h100-oom.default.pickle"), &["--config", config, "--memory", memory])["results"][0]["fits"].take()
    };
    assert_eq!([fits("default", "2GiB"), fits("default", "3GiB")], [false, true]);
    assert_eq!(
        [fits("expandable_segments:True", "2GiB"), fits("expandable_segments:True", "1GiB")],
        [true, false]
    );
}

#[test]
fn a_history_that_starts_midway_keeps_its_first_layout() {
    let scratch = Scratch::new();
    let blocks = [("inactive", 90 * MIB, 0), ("active_allocated", 10 * MIB, 10 * MIB)];
    let history = [entry("alloc", 0, 80 * MIB), entry("free_completed", 0, 80 * MIB)];
    std::fs::write(scratch.path("s"), snapshot(&[segment(0, &blocks)], &history)).unwrap();
    let answer = whatif(scratch.path("s").to_str().unwrap(), &["--config", "default"]);
    assert_has(&answer["results"][0], json!({ "peak_reserved": 100 * MIB, "driver_calls": 0 }));
    assert!(answer["warnings"][0].as_str().unwrap().contains("midway"));
}

#[test]
fn a_wrong_setting_is_named() {
    let output = Scratch::new().run(&["whatif", "any", "--config", "expandable_segments:true"]);
    assert_eq!(output.status.code(), Some(2));
    assert!(stderr(&output).contains("expandable_segments needs True or False, not `true`"));
}

#[test]
fn a_search_that_gains_nothing_says_why() {
    let says = |trace: &str, options: &[&str], phrase: &str| {
        let file = source(&format!("traces/{trace}.ghtrace"));
        let text = Scratch::new().stdout(&[&["whatif", file.to_str().unwrap()], options].concat());
        assert!(text.split_whitespace().collect::<Vec<_>>().join(" ").contains(phrase), "{text}");
    };
    says("cases/held-by-jax", &[], "at least 19.3 GiB of the card's 79.2 GiB");
    says("cases/held-by-jax", &[], "held elsewhere: 59.4 GiB by XLA's pool");
    says("cases/held-by-jax", &["--memory", "1GiB"], "the program must hold less");
    says("cases/too-large", &[], "The limit is the card's 79.2 GiB.");
    says("cases/too-large", &[], "more than the whole card");
    says("cases/pinned-segment", &[], "after the peak is not compared");
    says("churn", &[], "buckets:128MiB 32 KiB -98.4%");
}

#[test]
fn a_cut_trace_with_a_cap_keeps_its_layout() {
    let (scratch, whole) = (Scratch::new(), source("traces/cases/fragmented.ghtrace"));
    scratch.stdout(&[
        "export",
        whole.to_str().unwrap(),
        "--from",
        "7.12s",
        "--format",
        "ghtrace",
        "-o",
        "cut",
    ]);
    let answer = whatif(scratch.path("cut").to_str().unwrap(), &["--config", "default"]);
    assert_eq!(answer["results"][0]["fits"], false);
}

#[test]
fn what_a_simulation_leaves_out_is_said() {
    let log = data("h100-rmm.dev0.csv");
    assert!(whatif(&log, &[])["warnings"].to_string().contains("refused requests are left out"));
    assert_eq!(whatif(&log, &["--memory", "8GiB"])["warnings"], json!([]));

    let scratch = Scratch::new()
        .with_env("PYTORCH_CUDA_ALLOC_CONF", "large_segment_size_mb:64,max_split_size_mb:128");
    scratch.record("plain", &["churn"]);
    let warnings = &whatif(scratch.path(TRACE).to_str().unwrap(), &[])["warnings"];
    assert_eq!(*warnings, json!(["the run's `large_segment_size_mb:64` is not simulated"]));
}

#[test]
fn a_run_that_stops_for_lack_of_memory_saves_nothing() {
    let said =
        Scratch::new().stdout(&["whatif", &data("h100-oom.default.pickle"), "--memory", "24"]);
    assert!(said.contains("No setting fits") && !said.contains('%'), "{said}");
}
