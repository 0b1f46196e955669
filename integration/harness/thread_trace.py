"""Writes a small decoded thread trace, in the layout of ROCm 7."""

import json
from pathlib import Path

CODE = [
    ["; _Z5scalePf", 0, 0, "", 2, 256, 0, 0, 0, 0],
    ["s_load_dword s0, s[0:1], 0x0", 0, 1, "scale.hip:3", 2, 256, 2, 8, 0, 0],
    ["s_waitcnt lgkmcnt(0)", 0, 2, "scale.hip:4", 2, 264, 2, 200, 192, 0],
]


def write(run: Path, dispatch: int = 1, prefix: str = "100") -> Path:
    """Writes two waves, their raw file and a code object into `run`. Returns the decoded folder."""
    folder = run / f"ui_output_agent_77_dispatch_{dispatch}"
    folder.mkdir(parents=True)
    (run / f"{prefix}_77_shader_engine_1_{dispatch}.att").write_bytes(bytes(64))
    (run / f"{prefix}_gfx942_code_object_id_2.out").write_bytes(b"\x7fELF")
    files: dict[str, object] = {"code": {"code": CODE, "version": "3.0.0"}}
    slots, occupancy = {}, []
    for slot, begin in enumerate([1000, 1040]):
        name, end = f"se1_sm2_sl{slot}_wv0", begin + 120
        instructions = [[begin + 8, 1, 0, 4, 1], [begin + 12, 9, 96, 100, 2]]
        wave = {"begin": begin, "end": end, "cu": 3, "simd": 2, "slot": slot}
        timeline = [[1, 8], [2, 4], [3, 108]]
        files[name] = {"wave": {**wave, "instructions": instructions, "timeline": timeline}}
        slots[slot] = {0: [f"{name}.json", begin, end]}
        occupancy += [[begin, 3, 2, slot, 1, 1], [end, 3, 2, slot, 0, 1]]
    files["occupancy"] = {1: sorted(occupancy), "dispatches": {1: "2 / 0x100"}, "version": "3.0.0"}
    files["se1_perfcounter"] = {"data": [[1100, 7, 0, 0, 0, 3, 0]]}
    index = {"counter_names": ["SQ_WAVES"], "version": "3.0.0", "wave_filenames": {1: {2: slots}}}
    for name, content in {**files, "filenames": index}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder
