//! What each kind of stop has cost, for `--safepoint-stats` and `attach PID stats`.

use serde_json::{Value, json};
use stillpoint::{OperationTotals, Spent};

use crate::text::{nanoseconds, table, time};

pub fn operations_table(operations: &[OperationTotals]) -> String {
    if operations.is_empty() {
        return "no thread has been stopped\n".into();
    }
    let row = |totals: &OperationTotals| {
        let mean = |spent: Spent| time(spent.total.div_f64(totals.count as f64));
        [
            totals.operation.into(),
            kind(totals).into(),
            totals.count.to_string(),
            mean(totals.time_to_safepoint),
            time(totals.time_to_safepoint.max),
            mean(totals.cleanup),
            mean(totals.operation_time),
            time(totals.stopped.max),
            time(totals.stopped.total),
        ]
    };
    let headings = [
        "operation",
        "kind",
        ">count",
        ">mean ttsp",
        ">max ttsp",
        ">mean cleanup",
        ">mean work",
        ">max stopped",
        ">total stopped",
    ];
    table(headings, operations.iter().map(row))
}

pub fn operations_json(operations: &[OperationTotals]) -> Value {
    let spent = |spent: Spent| json!({ "total": nanoseconds(spent.total), "max": nanoseconds(spent.max) });
    let entry = |totals: &OperationTotals| {
        json!({
            "operation": totals.operation,
            "kind": kind(totals),
            "count": totals.count,
            "ttsp_ns": spent(totals.time_to_safepoint),
            "cleanup_ns": spent(totals.cleanup),
            "operation_ns": spent(totals.operation_time),
            "stopped_ns": spent(totals.stopped),
        })
    };
    operations.iter().map(entry).collect()
}

fn kind(totals: &OperationTotals) -> &'static str {
    if totals.is_handshake { "handshake" } else { "safepoint" }
}
