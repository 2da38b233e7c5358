//! No sequence of keys, clicks and sizes panics, on any thread.

use std::sync::LazyLock;
use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use gpuheap_top::trace::Trace;
use gpuheap_top::tui::{Headless, Options};
use proptest::prelude::*;
use proptest::sample::select;

use super::{real, story};

static TRACES: LazyLock<Vec<Trace>> = LazyLock::new(|| {
    let files = ["tests/data/h100-oom.default.pickle", "tests/data/h100-rmm.dev0.csv"];
    files
        .map(real)
        .into_iter()
        .chain([story::story(), story::extremes(), story::made_by(|_| {})])
        .collect()
});

#[derive(Clone, Debug)]
enum Input {
    Event(Event),
    Typed(&'static str),
    Wait,
}

fn size() -> impl Strategy<Value = (u16, u16)> {
    prop_oneof![6 => (38..90u16, 10..26u16), 2 => (0..180u16, 0..50u16), 1 => (128..=300u16, 12..=80u16)]
}

fn input() -> impl Strategy<Value = Input> {
    use KeyCode::*;
    use MouseEventKind::{Drag, ScrollDown, ScrollUp};
    let key = |code: KeyCode| Input::Event(Event::Key(code.into()));
    let characters = |all: &str| select(all.chars().map(Char).collect::<Vec<_>>());
    let named = vec![
        Up, Down, Left, Right, PageUp, PageDown, Home, End, Tab, BackTab, Enter, Enter, Esc,
        Backspace,
    ];
    let buttons = vec![
        MouseEventKind::Down(MouseButton::Left),
        Drag(MouseButton::Left),
        ScrollUp,
        ScrollDown,
    ];
    let typed = vec![
        ":0xffffffffffffffff\n",
        ":0x7f0000001000\n",
        ":999h\n",
        ":#3\n",
        "/train\n",
        "/>1MiB\n",
        "/界\n",
        "++++++++",
    ];
    prop_oneof![
        3 => characters("12345678").prop_map(key),
        6 => characters("dP/? <>,.[]gGpfF:m++--0vvvcsowq").prop_map(key),
        4 => select(named).prop_map(key),
        1 => select(typed).prop_map(Input::Typed),
        1 => size().prop_map(|(width, height)| Input::Event(Event::Resize(width, height))),
        1 => Just(Input::Wait),
        2 => (select(buttons), 0..100u16, 0..30u16).prop_map(|(kind, column, row)| {
            Input::Event(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }))
        }),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        // A run of frames is slow in a debug build. PROPTEST_CASES scales it.
        cases: ProptestConfig::default().cases / 8,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn nothing_panics(
        trace in 0..TRACES.len(),
        (width, height) in size(),
        monochrome: bool,
        // Some keys come before the answers to the last ones.
        inputs in prop::collection::vec((input(), prop::bool::weighted(0.8)), 0..40),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let options = Options { monochrome, export_to: folder.path().into(), ..Options::default() };
        let mut view = Headless::open(TRACES[trace].clone(), options, width, height);
        for (input, settles) in inputs {
            match input {
                Input::Event(event) => drop(view.input(&event)),
                Input::Typed(keys) => view.press(keys),
                Input::Wait => view.tick(Duration::from_millis(700)),
            }
            if settles {
                view.settle();
            }
        }
        prop_assert!(!view.text().contains(|c: char| c.is_control() && c != '\n'));
    }
}
