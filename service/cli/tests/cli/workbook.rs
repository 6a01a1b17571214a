use serde_json::json;
use weir_kit::damaged_bytes;

use crate::support::{Desk, Run, find, python};

#[test]
fn a_workbook_is_read_and_a_damaged_one_is_refused() {
    let desk = Desk::new();
    Run::of(python("workbook_writer.py").current_dir(desk.path(""))).exits(0);
    let topology = desk.json("topology show cables.xlsx");
    let link = &topology["links"][0];
    assert_eq!(
        json!([link["a"], link["speed_bps"]]),
        json!([{"device": "a1", "port": "7"}, 400_000_000_000u64])
    );
    assert_eq!(find(&topology["devices"], "name", "a1")["site"], "north");

    for bytes in damaged_bytes(&std::fs::read(desk.path("cables.xlsx")).unwrap()).take(100) {
        std::fs::write(desk.path("damaged.xlsx"), bytes).unwrap();
        let run = desk.run("topology show damaged.xlsx");
        assert!(run.exit == 0 || (run.exit == 2 && run.err.contains("damaged.xlsx")), "{run:?}");
    }
}
