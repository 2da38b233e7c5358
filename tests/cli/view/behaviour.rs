//! What the keys do, and what the screens say.

use std::time::Duration;

use crossterm::event::{Event, KeyCode};
use gpuheap_top::event::{HeapInfo, HeapKind, Layout, StackId};
use gpuheap_top::export::Source;
use gpuheap_top::model::CacheConfig;
use gpuheap_top::report::Report;
use gpuheap_top::trace::{Trace, Writer};
use gpuheap_top::tui::{Headless, Options, Screen};

use super::story::{self, MS, story};
use super::{real, view};
use crate::import::made::{entry, segment, snapshot};
use crate::support::{KIB, MIB, Scratch, eventually};

/// Presses the keys, and checks for each text, with runs of spaces taken as one.
#[track_caller]
fn expect(view: &mut Headless, keys: &str, texts: &[&str]) -> String {
    view.press(keys);
    let screen = view.text();
    let words = screen.split_whitespace().collect::<Vec<_>>().join(" ");
    for text in texts {
        assert!(words.contains(text), "no `{text}` in:\n{screen}");
    }
    words
}

fn of_story() -> Headless {
    view(&story(), 140, 40)
}

#[test]
fn a_replay_opens_at_the_failure_and_moves_in_time() {
    let mut view = of_story();
    expect(
        &mut view,
        "",
        &[
            "OUT OF MEMORY",
            "torch heap",
            "used 28 MiB",
            "stranded 36 MiB",
            "forward",
            "event 11 of 14",
        ],
    );
    expect(&mut view, ",,", &["used 32 MiB", "NVTX range ends"]);
    expect(&mut view, ".", &["used 28 MiB", "free -4 MiB 0x7f0001400000 700 µs"]);
    expect(&mut view, ":4.5ms\n", &["used 20 MiB"]);
    expect(&mut view, "f", &["alloc FAILED 34 MiB"]);
    expect(&mut view, "g", &["No device memory is held"]);
    expect(&mut view, " ", &["▶ ×1/512"]);
    view.tick(Duration::from_secs(1));
    expect(&mut view, "", &["used 16 MiB"]);
    view.tick(Duration::from_secs(60));
    expect(&mut view, "", &["■ end"]);
}

#[test]
fn a_setting_that_fails_in_a_replay_is_not_recommended() {
    let mut view = view(&real("traces/cases/fragmented.ghtrace"), 140, 40);
    for screen in ["1", "7"] {
        let said = expect(&mut view, screen, &["→ Keep the long-lived blocks"]);
        assert!(!said.contains("=expandable_segments:True"), "{said}");
    }
}

#[test]
fn findings_quote_the_replay_as_the_report_does() {
    for path in ["traces/cases/fragmented.ghtrace", "tests/data/h100-oom.default.pickle"] {
        let trace = real(path);
        let report = serde_json::to_value(Report::new(&trace, None).unwrap()).unwrap();
        let texts = ["message", "remedy"].map(|key| report["findings"][0][key].as_str().unwrap());
        assert!(texts[0].contains("A replay with"), "{}", texts[0]);
        // So wide that no line is wrapped.
        expect(&mut view(&trace, 1400, 40), "7", &texts);
    }
}

#[test]
fn the_ledger_counts_a_nested_heap_once() {
    expect(&mut of_story(), "", &["Holds 64 MiB or more", "█ used 28 MiB ▒ stranded 36 MiB │"]);
}

#[test]
fn the_map_finds_an_interior_address_and_descends() {
    let mut view = of_story();
    expect(
        &mut view,
        "\t\t\t2",
        &["driver heap", "size 64 MiB", "Enter: the torch heap inside it"],
    );
    expect(
        &mut view,
        "\n",
        &["torch heap of", "size 16 MiB", "pins 9 MiB", "age 8 ms", "train.py:10 load"],
    );
    expect(&mut view, "ll", &["Hole", "size 4 MiB", "stranded 4 MiB by 4 blocks"]);
    expect(&mut view, "\x1b", &["driver heap of"]);
    expect(
        &mut view,
        ":0x7f0001800123\n",
        &["torch heap of", "0x7f0001800000 +0x123", "train.py:20"],
    );
    expect(&mut view, ":0x10\n", &["No block covers 0x10"]);
    expect(&mut view, ":soon\n", &["write an address"]);
}

#[test]
fn the_map_is_to_scale_and_hides_no_block() {
    let mut view = view(&real("traces/strand.ghtrace"), 140, 40);
    view.press("G2");
    let screen = view.text();
    let canvas = screen.lines().skip(5).take(30).flat_map(|line| line.chars().take(95));
    // Each of the 256 pages starts with a block of a 32nd of it; the cursor covers the first.
    assert_eq!(canvas.filter(|glyph| "▏▎▍◆".contains(*glyph)).count(), 256, "{screen}");
    expect(&mut view, "\n", &["size 64 KiB", "pins 1.94 MiB", &"█".repeat(40)]);
}

#[test]
fn colours_name_what_they_stand_for() {
    let mut view = of_story();
    expect(&mut view, "2c", &["A train.py:10 B train.py:20", "AAAA", "BBBB"]);
    expect(&mut view, "c", &["[age]", "1 <1.33 ms"]);
    expect(&mut view, "c", &["1 ≤4 MiB 6 ≤16 MiB"]);
    expect(&mut view, "c", &["A the default stream"]);
    expect(
        &mut view,
        "ccv",
        &["Addresses over time", "A train.py:10 B train.py:20", "AAAA", "BBBB"],
    );
}

#[test]
fn one_filter_holds_on_every_screen() {
    let mut view = of_story();
    expect(&mut view, "2/REMEMBER\n", &["- filtered out"]);
    assert!(!expect(&mut view, "3", &["≤4 MiB"]).contains("≤16 MiB"));
    assert!(!expect(&mut view, "5", &["train.py:20"]).contains("train.py:10"));
    assert!(!expect(&mut view, "8", &["+4 MiB", "-4 MiB"]).contains("+16 MiB"));
    expect(&mut view, "6", &["Nothing here passes the filter `REMEMBER`"]);
    expect(&mut view, "\x1b", &["build_tree"]);
    expect(&mut view, "/>big\n", &["`big` is not a size"]);
}

#[test]
fn sites_show_the_peak_and_what_changed_since_a_mark() {
    let mut view = of_story();
    expect(&mut view, "5", &["16 MiB 1 16 MiB +16 MiB 1", "12 MiB 3 16 MiB +12 MiB 4"]);
    expect(
        &mut view,
        ":8ms\nmf",
        &["growth since 8.000 ms", "16 MiB 1 16 MiB 0 1", "12 MiB 3 16 MiB -4 MiB 4"],
    );
    expect(&mut view, "sv", &["Sites by calls", "4 80.0%", "train.py:20"]);
    assert!(!expect(&mut view, "jh", &["▸ train.py:91"]).contains("· train.py:20"));
    assert!(!expect(&mut view, "vjl\n", &["1 20.0% train.py:90"]).contains("train.py:91"));
}

#[test]
fn enter_goes_to_the_evidence_and_escape_comes_back() {
    let mut view = of_story();
    expect(&mut view, "g7\n", &["Map,", "event 11 of 14"]);
    expect(&mut view, "\x1b", &["oom (fragmented)", "event 0 of 14"]);
    expect(&mut view, "4o\n", &["Events", "event 10 of 14", "▸ 10 9.000 ms torch free -4 MiB"]);
    expect(&mut view, "k", &["event 9 of 14"]);
}

#[test]
fn a_slab_is_never_shown_as_used() {
    let mut view = of_story();
    expect(&mut view, "Gd", &["trainer › GPU 1"]);
    let overview =
        expect(&mut view, "P", &["server › GPU 0", "used 0 B ▚ inside not visible 600 MiB"]);
    assert!(!overview.contains("██"), "{overview}");
    for screen in ["2", "v", "3", "5"] {
        assert!(!expect(&mut view, screen, &["inside not visible"]).contains("██"));
    }
}

#[test]
fn what_is_lost_inferred_or_unknown_is_said() {
    let mut view = of_story();
    expect(&mut view, "G", &["7 calls could not be recorded", "used ~28 MiB", "? lost calls"]);
    expect(&mut view, "7", &["not recorded in 1 kernel", "the clock jumped"]);
    expect(&mut view, "6", &["▲ build_tree", "unknown", "loaded without relocations"]);

    let mut log = super::view(&real("tests/data/h100-rmm.dev0.csv"), 140, 40);
    expect(&mut log, "", &["requested", "stranded unknown", "idle unknown"]);
    expect(&mut log, "4", &["does not tell how long a call took"]);
    expect(&mut log, "6", &["An imported file says nothing of kernels"]);
}

#[test]
fn a_traces_text_cannot_command_the_terminal() {
    let screen = expect(&mut of_story(), "5", &["remember[2J"]);
    assert!(!screen.contains(['\x1b', '\u{202e}']));
}

#[test]
fn every_screen_of_an_empty_trace_says_why() {
    let mut view = view(&story::made_by(|_| {}), 80, 24);
    for (key, screen) in ('1'..).zip(Screen::ALL) {
        expect(&mut view, &key.to_string(), &[screen.title(), "This trace has no heap"]);
    }
}

#[test]
fn the_bucket_cache_follows_its_options_and_the_cursor() {
    let cache = CacheConfig { capacity: 64 * MIB, largest_object: 8 * MIB };
    let mut view = Headless::open(story(), Options { cache, ..Options::default() }, 160, 40);
    expect(
        &mut view,
        "3",
        &["committed 12 MiB", "allocated 16 MiB", "capacity 64 MiB", "bypassed 1"],
    );
    expect(&mut view, ":5ms\n", &["committed 8 MiB", "allocated 8 MiB"]);
}

#[test]
fn among_many_blocks_the_bucket_cache_waits_for_the_findings() {
    const BLOCKS: u64 = 100_001;
    let trace = story::made_by(|history| {
        let process = story::process(history, "app");
        let heap = history.heap(HeapInfo::new(process, 0, HeapKind::Driver, Layout::Exact));
        for index in 1..=BLOCKS {
            history.event(index, story::alloc(heap, index * KIB, KIB, StackId::NONE));
        }
        // The view opens at the peak, so the cache has half as far to go as the findings.
        for index in 1..=BLOCKS {
            history.event(BLOCKS + index, story::free(heap, index * KIB, 0));
        }
    });
    let shows = |view: &mut Headless, text: &str| {
        view.frame().content.iter().map(|cell| cell.symbol()).collect::<String>().contains(text)
    };
    let mut view = view(&trace, 140, 40);
    view.open_screen(Screen::Buckets);
    eventually(|| {
        view.tick(Duration::ZERO);
        shows(&mut view, "committed").then_some(())
    });
    view.input(&Event::Key(KeyCode::Char('7').into()));
    assert!(!shows(&mut view, "being analysed"));
}

#[test]
fn a_report_is_exported_beside_an_earlier_one() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("gpuheap-report-1.html"), "mine").unwrap();
    let options = Options { export_to: scratch.path(""), ..Options::default() };
    expect(&mut Headless::open(story(), options, 140, 40), ":4.5ms\ne", &["gpuheap-report-2.html"]);
    let read = |name| std::fs::read_to_string(scratch.path(name)).unwrap();
    assert_eq!(read("gpuheap-report-1.html"), "mine");
    assert!(read("gpuheap-report-2.html").contains("20 MiB"));

    let options = Options { export_to: scratch.path("gone"), ..Options::default() };
    expect(&mut Headless::open(story(), options, 140, 40), "e", &["✖ cannot write"]);
}

/// 80,000 events a microsecond apart, among which one block is large.
fn long_trace() -> Trace {
    story::made_by(|history| {
        let process = story::process(history, "app");
        let heap = history.heap(HeapInfo::new(process, 0, HeapKind::Driver, Layout::Exact));
        for index in 0..40_000 {
            let size = if index == 100 { MIB } else { KIB };
            history.event(MS + 2000 * index, story::alloc(heap, MIB, size, StackId::NONE));
            history.event(MS + 2000 * index + 1000, story::free(heap, MIB, 100));
        }
    })
}

#[test]
fn a_long_trace_is_searched_and_zoomed() {
    let mut view = view(&long_trace(), 100, 30);
    expect(&mut view, "G8/>2KiB\n", &["+1 MiB", "-1 MiB"]);
    expect(&mut view, "\x1b:#70000\n", &["▸ 70.999 ms", "70.988 ms", "71.010 ms"]);
    // The summary has merged these changes, so only a replay shows the gaps between them.
    expect(&mut view, "1+++++++++++++", &["1 KiB▔", "██████ ██████"]);
}

#[test]
fn a_damaged_trace_is_cut_to_its_intact_part() {
    let scratch = Scratch::new();
    let path = scratch.path("damaged.ghtrace");
    let mut writer = Writer::new(std::fs::File::create(&path).unwrap()).unwrap();
    gpuheap_top::trace::merge(&[long_trace()], &mut writer).unwrap();
    writer.finish().unwrap();
    let whole = std::fs::read(&path).unwrap();
    // The first byte whose damage spares some events, and is not seen on opening.
    let trace = (0..whole.len()).step_by(16).find_map(|at| {
        let mut bytes = whole.clone();
        bytes[at] ^= 1;
        std::fs::write(&path, bytes).unwrap();
        let trace = Trace::open(&path).ok().filter(Trace::is_whole)?;
        let mut verified = trace.clone();
        verified.verify().unwrap();
        (1..80_000).contains(&verified.end().events).then_some(trace)
    });
    expect(
        &mut view(&trace.unwrap(), 140, 40),
        "",
        &["the trace is damaged at byte", "of 32,768", "used 1 MiB"],
    );
}

#[test]
fn no_host_allocator_is_offered_for_a_kernels_heap() {
    let mut view = view(&real("traces/cases/unchecked-null.ghtrace"), 140, 40);
    expect(&mut view, "7w", &["no calls that another allocator could serve"]);
}

#[test]
fn a_slab_from_before_a_cut_is_not_drawn_as_used() {
    let whole = real("traces/cases/held-by-jax.ghtrace");
    let cut = Source { trace: &whole, reached: &|_| {} }.between(4000 * MS, u64::MAX).unwrap();
    let mut view = view(&cut, 140, 40);
    let words = expect(&mut view, "\t", &["╭ vmm heap"]);
    let (_, timeline) = words.split_once("╭ vmm heap").unwrap();
    let (timeline, _) = timeline.split_once('╰').unwrap();
    assert!(timeline.contains("▚▚▚▚") && !timeline.contains("████"), "{}", view.text());
}

#[test]
fn a_source_without_a_clock_counts_its_entries() {
    let (scratch, history) = (Scratch::new(), [entry("alloc", 0, 512), entry("alloc", 512, 512)]);
    let blocks = [
        ("active_allocated", 512, 512),
        ("active_allocated", 512, 512),
        ("inactive", 2 * MIB - 1024, 0),
    ];
    std::fs::write(scratch.path("s"), snapshot(&[segment(0, &blocks)], &history)).unwrap();
    let words =
        expect(&mut view(&real(scratch.path("s").to_str().unwrap()), 140, 40), "G", &["#2 "]);
    assert!(!words.contains("#2,000"));
    assert_eq!(
        scratch.run(&["export", "s", "--from", "1us", "--format", "csv", "-o", "-"]).status.code(),
        Some(2)
    );
}
