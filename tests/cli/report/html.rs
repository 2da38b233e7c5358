//! The page, in headless Chromium.

use std::fs;

use super::hostile::write_named;
use super::{OOM, path};
use crate::support::{Scratch, TRACE, succeeded};

/// Uses the page as a reader would, and leaves what it saw in the body's attributes.
const READER: &str = r##"<script>
const canvas = (id) => document.querySelector(`#${id} canvas`);
const point = (id, type, x, y) => {
  const { left, top } = canvas(id).getBoundingClientRect();
  canvas(id).dispatchEvent(new PointerEvent(type, { clientX: left + x, clientY: top + y }));
};
const inked = (canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean);
const seen = document.body.dataset;
seen.inked = [...document.querySelectorAll("canvas")].every(inked);
point("timelines", "pointerdown", 200, 50);
point("timelines", "pointermove", 300, 50);
point("timelines", "pointerup", 300, 50);
seen.zoomed = document.getElementById("timelines").dataset.range.split(" ")[0] > 0;
point("maps", "pointermove", 1, 3);
seen.map = document.getElementById("tip").textContent.replace("\n", "; ");
point("flame", "pointermove", 5, 25);
seen.images = document.images.length;
seen.fetched = performance.getEntriesByType("resource").length;
</script>"##;

/// The page's DOM after that; none without a browser.
fn browsed(scratch: &Scratch, file: &str) -> Option<String> {
    let page = scratch.stdout(&["report", file, "--format", "html"]);
    fs::write(scratch.path("page.html"), page.replace("</body>", READER)).unwrap();
    let mut chromium = scratch.command("chromium");
    chromium.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
    ]);
    chromium.arg(format!("--user-data-dir={}", scratch.path("profile").display()));
    let Ok(output) = chromium.arg("--dump-dom").arg(scratch.path("page.html")).output() else {
        assert!(std::env::var_os("CI").is_none(), "chromium is not installed");
        eprintln!("skipped: chromium is not installed");
        return None;
    };
    Some(String::from_utf8(succeeded(output).stdout).unwrap())
}

#[test]
fn the_pictures_are_drawn_and_answer_the_pointer() {
    let Some(page) = browsed(&Scratch::new(), &path(OOM)) else { return };
    let seen = r#"data-inked="true" data-zoomed="true" data-map="used 3 MiB; 1 block, workload.py:20" data-images="0" data-fetched="0""#;
    assert!(page.contains(seen), "{:?}", page.lines().find(|line| line.contains("<body")));
    let order = ["Findings", "Timeline", "Heap map", "Flame graph", "Buckets", "What if"];
    let places = order.map(|title| page.find(&format!("<h2>{title}</h2>")).expect(title));
    assert!(places.is_sorted());
}

#[test]
fn names_stay_text() {
    let scratch = Scratch::new();
    write_named(&scratch.path(TRACE), 2, 3);
    let Some(page) = browsed(&scratch, TRACE) else { return };
    assert!(
        page.contains(r#"data-images="0" data-fetched="0""#)
            && page.contains(r#"data-inked="true""#)
    );
    assert!(page.contains("<title>GPU memory of &lt;/script&gt;&lt;img"));
}

#[test]
fn a_crowded_trace_makes_a_small_page() {
    let scratch = Scratch::new();
    write_named(&scratch.path(TRACE), 48, 40);
    let size = scratch.stdout(&["report", TRACE, "--format", "html"]).len();
    assert!((100_000..5_000_000).contains(&size), "{size}");
}
