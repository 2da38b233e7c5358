"use strict";
// Names from the trace only ever reach the page through textContent and fillText.
const data = JSON.parse(document.getElementById("pictures").textContent);
const tip = document.getElementById("tip");
const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

function scaled(value, base, units, digits = 3) {
  let unit = 0;
  while (value >= base && unit < units.length - 1) [value, unit] = [value / base, unit + 1];
  return `${Number(value.toPrecision(value >= 1000 ? Math.max(digits, 4) : digits))} ${units[unit]}`;
}
const bytes = (value) => (value === null ? "unknown" : scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]));
const duration = (value, digits) => scaled(value, 1000, ["ns", "µs", "ms", "s"], digits);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function add(parent, tag, text, className) {
  const element = parent.appendChild(document.createElement(tag));
  return Object.assign(element, { textContent: text ?? "", className: className ?? "" });
}

function legend(parent, entries) {
  const row = add(parent, "div", "", "legend");
  for (const [name, text] of entries) {
    const entry = add(row, "span");
    add(entry, "i").style.background = `var(--${name})`;
    entry.append(text);
  }
}

// A canvas that is painted again when it changes size. `explain(x, y)` gives the tooltip.
function picture(parent, height, paint, explain) {
  const canvas = add(parent, "canvas");
  canvas.style.height = `${height}px`;
  canvas.repaint = () => {
    const width = canvas.clientWidth;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
    paint(pen, width);
  };
  canvas.addEventListener("pointermove", (event) => {
    const text = explain(event.offsetX, event.offsetY, canvas.clientWidth);
    Object.assign(tip, { hidden: !text, textContent: text ?? "" });
    tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
  });
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));
  new ResizeObserver(canvas.repaint).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", canvas.repaint);
  canvas.repaint();
  return canvas;
}

function box(pen, name, x, y, width, height) {
  pen.fillStyle = color(name);
  pen.fillRect(x, y, width, height);
}

function label(pen, name, text, x, y, textAlign = "left") {
  Object.assign(pen, { fillStyle: color(name), textAlign }).fillText(text, x, y);
}

function timelines(parent) {
  const [LEFT, TOP, PLOT] = [70, 18, 150];
  // A program may take long to start, so the picture begins just before its first allocation.
  const first = Math.min(...data.timelines.map(({ steps }) => steps[0][0]));
  const whole = [Math.max(first - (data.end - first) / 50, 0), Math.max(data.end, first + 1)];
  const cards = [...document.querySelectorAll("article")];
  let [range, dragged, canvases] = [whole, null, []];
  const timeAt = (x, width) => range[0] + ((x - LEFT) / (width - LEFT)) * (range[1] - range[0]);
  const moment = (time) => {
    const digits = 3 + Math.ceil(Math.log10(range[1] / (range[1] - range[0])));
    return data.timed ? duration(time, Math.min(digits, 15)) : `event ${Math.round(time / data.tick)}`;
  };
  const zoom = (from, to) => {
    if (to - from >= 10) range = [Math.max(from, whole[0]), Math.min(to, whole[1])];
    parent.dataset.range = range.map(Math.round).join(" ");
    canvases.forEach((canvas) => canvas.repaint());
  };
  add(parent, "p", "Drag to zoom in, and double-click to see the whole run. Numbers mark the findings.", "note");

  for (const { name, used, steps } of data.timelines) {
    const paint = (pen, width) => {
      const x = (time) => LEFT + ((time - range[0]) / (range[1] - range[0])) * (width - LEFT);
      const until = (at) => steps[at + 1]?.[0] ?? whole[1];
      const shown = [...steps.keys()].filter((at) => steps[at][0] <= range[1] && until(at) >= range[0]);
      const most = Math.max(1, ...shown.map((at) => steps[at][3] ?? steps[at][1]));
      for (const [column, fill] of [[3, "idle"], [2, "stranded"], [1, "used"]]) {
        pen.fillStyle = color(fill);
        for (const at of shown) {
          // Whole pixels, and at least one, so that no spike is lost.
          const [left, height] = [Math.floor(Math.max(x(steps[at][0]), LEFT)), (steps[at][column] / most) * PLOT];
          pen.fillRect(left, TOP + PLOT - height, Math.max(Math.floor(Math.min(x(until(at)), width)) - left, 1), height);
        }
      }
      for (const share of [0, 0.5, 1]) label(pen, "faint", bytes(most * share), LEFT - 6, TOP + PLOT * (1 - share), "right");
      box(pen, "line", LEFT, TOP + PLOT, width - LEFT, 1);
      for (const [share, align] of [[0, "left"], [0.25, "center"], [0.5, "center"], [0.75, "center"], [1, "right"]]) {
        const at = LEFT + (width - LEFT) * share;
        label(pen, "faint", moment(timeAt(at, width)), at, TOP + PLOT + 16, align);
      }
      for (const [time] of data.marks) if (x(time) >= LEFT) box(pen, "faint", x(time), TOP + PLOT, 1, 5);
      cards.forEach((card, at) => {
        const left = Math.min(x(Number(card.dataset.time)), width - 1);
        if (left < LEFT || Number(card.dataset.time) > range[1]) return;
        box(pen, card.className, left, TOP - 4, 1, PLOT + 4);
        label(pen, card.className, at + 1, Math.min(left, width - 8), 7, "center");
      });
      pen.globalAlpha = 0.2;
      if (dragged) box(pen, "text", dragged[0], TOP, dragged[1] - dragged[0], PLOT);
    };
    const explain = (x, _, width) => {
      const [time, near] = [timeAt(x, width), timeAt(x + 4, width) - timeAt(x, width)];
      const step = x >= LEFT && steps.findLast((step) => step[0] <= time);
      const marks = data.marks.filter((mark) => Math.abs(mark[0] - time) < near).slice(0, 5);
      if (!step) return null;
      const idle = step[2] === null ? null : step[3] - step[2];
      const lines = [moment(time), `${used} ${bytes(step[1])}`, `idle ${bytes(idle)}`, `reserved ${bytes(step[3])}`];
      return lines.concat(marks.map((mark) => mark[1])).join("\n");
    };
    add(parent, "h3", name);
    const canvas = picture(parent, TOP + PLOT + 26, paint, explain);
    const split = steps.some((step) => step[2] !== null);
    const free = split ? [["stranded", "stranded or pending"], ["idle", "idle"]] : [["idle", "free"]];
    legend(parent, [["used", used], ...(steps.some((step) => step[3] !== null) ? free : [])]);
    canvas.onpointerdown = (event) => (dragged = [event.offsetX, event.offsetX]);
    canvas.onpointermove = (event) => {
      if (!dragged) return;
      dragged[1] = event.offsetX;
      canvas.repaint();
    };
    canvas.onpointerup = canvas.onpointerleave = () => {
      if (!dragged) return;
      const [from, to] = dragged.sort((a, b) => a - b);
      dragged = null;
      zoom(...(to - from > 3 ? [from, to].map((x) => timeAt(x, canvas.clientWidth)) : range));
    };
    canvas.ondblclick = () => zoom(...whole);
    canvases.push(canvas);
  }
  for (const card of cards) {
    add(card.querySelector("h3"), "button", "Show on the timeline").onclick = () => {
      const time = Number(card.dataset.time);
      const margin = (whole[1] - whole[0]) / 20;
      zoom(time - margin, time + margin);
      parent.parentElement.scrollIntoView();
    };
  }
}

function maps(parent) {
  const [ROWS, ROW] = [12, 16];
  const kinds = ["used", "pending", "stranded", "idle", "opaque"];
  const names = [...kinds.slice(0, 4), "pool, inside not visible"];
  const sum = (sizes) => sizes.reduce((a, b) => a + b, 0);
  add(parent, "p", "Each heap's regions in address order, with a gap where a region starts. Point at a block for its site.", "note");
  for (const map of data.maps) {
    let total = 0;
    const runs = map.runs.map(([sizes, blocks, site, first]) => {
      total += sum(sizes);
      return { sizes, blocks, site, first, size: sum(sizes), start: total - sum(sizes) };
    });
    const paint = (pen, width) => {
      const scale = (width * ROWS) / total;
      const piece = (name, from, to, top, height) => {
        for (let row = Math.floor(from / width); row * width < to; row++) {
          const left = Math.max(from - row * width, 0);
          box(pen, name, left, row * ROW + top, Math.min(to - row * width, width) - left, height);
        }
      };
      for (const run of runs) {
        // A merged run shows its kinds one above another.
        const [from, to] = [Math.round(run.start * scale), Math.round((run.start + run.size) * scale)];
        let top = 0;
        run.sizes.forEach((size, kind) => {
          const height = (size / run.size) * (ROW - 2);
          if (size) piece(kinds[kind], from, Math.max(to, from + 1), top, height);
          top += height;
        });
      }
      for (const run of runs) {
        const from = Math.round(run.start * scale);
        if (run.first && total / map.regions > 12 / scale) piece("page", from - 2, from, 0, ROW);
        // A small block is what strands a region, so it must not vanish.
        if (run.blocks && run.sizes[0] && run.size * scale < 2 && run.size === run.sizes[0]) piece("used", from, from + 2, 0, ROW - 2);
      }
    };
    const explain = (x, y, width) => {
      const offset = ((Math.floor(y / ROW) * width + x) / (width * ROWS)) * total;
      const near = (run) => run.blocks && Math.abs(run.start + run.size / 2 - offset) < (2 * total) / (width * ROWS);
      const run = runs.find(near) ?? runs.findLast((run) => run.start <= offset);
      if (!run) return null;
      const lines = run.sizes.flatMap((size, kind) => (size ? [`${names[kind]} ${bytes(size)}`] : []));
      if (run.blocks) lines.push(`${counted(run.blocks, "block")}, ${map.sites[run.site] ?? "site unknown"}`);
      return lines.join("\n");
    };
    add(parent, "h3", map.name);
    picture(parent, ROWS * ROW, paint, explain);
    const totals = kinds.map((_, kind) => sum(runs.map((run) => run.sizes[kind])));
    legend(parent, kinds.flatMap((name, kind) => (totals[kind] ? [[name, `${names[kind]} ${bytes(totals[kind])}`]] : [])));
    add(parent.lastChild, "span", `${counted(map.regions, "region")}, largest hole ${bytes(map.largest_hole)}`);
  }
}

function flame(parent) {
  const ROW = 19;
  const root = data.flame[0];
  let focus = root;
  const span = (bar, width) => {
    const x = (offset) => Math.min(Math.max(((offset - focus.start) / focus.bytes) * width, 0), width);
    return [x(bar.start), x(bar.start + bar.bytes)];
  };
  const barAt = (x, y, width) =>
    data.flame.find((bar) => bar.depth === Math.floor(y / ROW) && span(bar, width)[0] <= x && x < span(bar, width)[1]);
  const paint = (pen, width) => {
    for (const bar of data.flame) {
      const [left, right] = span(bar, width);
      if (right - left < 1) continue;
      box(pen, bar.depth ? (bar.python ? "python" : "native") : "idle", left, bar.depth * ROW, right - left - 0.5, ROW - 1);
      if (right - left < 24) continue;
      pen.save();
      pen.beginPath();
      pen.rect(left, bar.depth * ROW, right - left - 3, ROW);
      pen.clip();
      label(pen, "text", `${bar.name}  ${bytes(bar.bytes)}`, left + 4, bar.depth * ROW + ROW / 2);
      pen.restore();
    }
  };
  const explain = (x, y, width) => {
    const bar = barAt(x, y, width);
    return bar && `${bar.name}\n${bytes(bar.bytes)} in ${counted(bar.blocks, "block")}, ${((100 * bar.bytes) / root.bytes).toFixed(1)}%`;
  };
  add(parent, "p", "Live bytes by call stack, outermost frame on top. Click a frame to zoom in, and the top bar to zoom out.", "note");
  const canvas = picture(parent, (Math.max(...data.flame.map((bar) => bar.depth)) + 1) * ROW, paint, explain);
  canvas.onclick = (event) => {
    focus = barAt(event.offsetX, event.offsetY, canvas.clientWidth) ?? root;
    canvas.repaint();
  };
}

function histograms(parent) {
  const PLOT = 70;
  const all = data.histograms.flatMap((histogram) => histogram.bins.map(([bin]) => bin));
  const [first, count] = [Math.min(...all) - 2, Math.max(...all) - Math.min(...all) + 5];
  for (const { name, bins } of data.histograms) {
    const most = Math.log1p(Math.max(...bins.map(([, calls]) => calls)));
    const paint = (pen, width) => {
      for (const [bin, calls] of bins) {
        const height = (Math.log1p(calls) / most) * PLOT;
        box(pen, "used", ((bin - first) / count) * width, PLOT - height, width / count - 1, height);
      }
      box(pen, "line", 0, PLOT, width, 1);
      for (let time = 1; time < 1e13; time *= count > 70 ? 100 : 10) {
        const x = ((Math.log2(time) * 3 - first) / count) * width;
        if (x > 16 && x < width - 16) label(pen, "faint", duration(time), x, PLOT + 11, "center");
      }
    };
    const explain = (x, _, width) => {
      const bin = bins.find(([bin]) => bin === first + Math.floor((x / width) * count));
      return bin && `${counted(bin[1], "call")} of ${duration(2 ** (bin[0] / 3))} to ${duration(2 ** ((bin[0] + 1) / 3))}`;
    };
    const cell = add(parent, "div");
    add(cell, "h3", name);
    picture(cell, PLOT + 20, paint, explain);
  }
}

for (const [id, draw] of Object.entries({ timelines, maps, flame, histograms })) {
  const parent = document.getElementById(id);
  if (parent) draw(parent);
}
