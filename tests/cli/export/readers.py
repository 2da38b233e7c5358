"""Reads the exports in the current folder with each format's own library, and prints what it finds as JSON."""

import collections
import csv
import gzip
import json
import pickle
import pickletools
import runpy
import sys
from pathlib import Path


def perfetto():
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

    trace = Trace.FromString(Path("out").read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size, "some fields are not Perfetto's"
    tracks, names, peaks, counts, depths = {}, {}, {}, collections.Counter(), collections.Counter()
    for packet in trace.packet:
        names.update((name.iid, name.name) for name in packet.interned_data.event_names)
        if packet.HasField("track_descriptor"):
            tracks[packet.track_descriptor.uuid] = packet.track_descriptor.name
        if not packet.HasField("track_event"):
            continue
        event = packet.track_event
        track = tracks[event.track_uuid]
        if event.type == TrackEvent.TYPE_COUNTER:
            peaks[track] = max(peaks.get(track, 0), event.counter_value)
        elif event.type == TrackEvent.TYPE_SLICE_END:
            depths[event.track_uuid] -= 1
        else:
            depths[event.track_uuid] += event.type == TrackEvent.TYPE_SLICE_BEGIN
            counts[names[event.name_iid]] += 1
    return {"peaks": peaks, "counts": counts, "open": sum(map(abs, depths.values()))}


def tables(query):
    import duckdb
    import pyarrow.parquet

    def as_text(name, value):
        return "" if value is None else hex(value) if name in ("address", "stream") else str(value)

    rows = pyarrow.parquet.read_table("fleet/a.parquet").to_pylist()
    as_csv = [{name: as_text(name, value) for name, value in row.items()} for row in rows]
    is_equal = as_csv == list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    return {"query": duckdb.sql(query).fetchall(), "rows": len(rows), "csv_is_equal": is_equal}


def torch(memory_viz, original):
    viz = runpy.run_path(memory_viz)

    def describe(snapshot):
        assert "<html>" in viz["trace_plot"](snapshot)
        stacks = [entry["frames"] for entry in snapshot["device_traces"][0] if entry["action"] == "alloc"]
        return {"segments": viz["segsum"](snapshot), "trace": viz["trace"](snapshot), "stacks": stacks}

    files = [Path("out").read_bytes(), gzip.decompress(Path(original).read_bytes())]
    return [describe(pickle.loads(file)) for file in files]


def protocols(original):
    snapshot = pickle.loads(gzip.decompress(Path(original).read_bytes()))
    writers = {"native": pickle.dumps, "python": pickle._dumps}
    files = {f"{name}{version}": dumps(snapshot, version) for name, dumps in writers.items() for version in range(2, 6)}
    files["optimized"] = pickletools.optimize(files["native4"])
    for name, content in files.items():
        Path(name).write_bytes(content)
    return list(files)


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
