//! Resource quantities, which the API server respells: `0.5` reads back as `500m`.

use serde_json::Value;

/// Mappings that hold quantities.
pub(super) const QUANTITY_MAPS: [&str; 6] = [
    "limits",
    "requests",
    "hard",
    "capacity",
    "emptyDir",
    "resourceFieldRef",
];

const SUFFIXES: [(&str, f64, i32); 15] = [
    ("Ki", 1024.0, 1),
    ("Mi", 1024.0, 2),
    ("Gi", 1024.0, 3),
    ("Ti", 1024.0, 4),
    ("Pi", 1024.0, 5),
    ("Ei", 1024.0, 6),
    ("n", 1000.0, -3),
    ("u", 1000.0, -2),
    ("m", 1000.0, -1),
    ("k", 1000.0, 1),
    ("M", 1000.0, 2),
    ("G", 1000.0, 3),
    ("T", 1000.0, 4),
    ("P", 1000.0, 5),
    ("E", 1000.0, 6),
];

fn amount(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else {
        return value.as_f64();
    };
    SUFFIXES
        .iter()
        .find_map(|(suffix, base, power)| {
            Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * base.powi(*power))
        })
        .or_else(|| text.parse().ok())
}

pub(super) fn is_quantity(text: &str) -> bool {
    amount(&text.into()).is_some()
}

pub(super) fn same_amount(one: &Value, other: &Value) -> bool {
    match (amount(one), amount(other)) {
        (Some(one), Some(other)) => (one - other).abs() <= one.abs() * 1e-14,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn spelling_does_not_change_an_amount() {
        for (one, other) in [
            (json!(0.5), "500m"),
            (json!("1024Mi"), "1Gi"),
            (json!("1e3"), "1k"),
            (json!("0.1"), "100m"),
        ] {
            assert!(same_amount(&one, &json!(other)), "{one} and {other}");
        }
        assert!(!same_amount(&json!("1G"), &json!("1Gi")));
        assert!(!same_amount(&json!("large"), &json!("large")));
    }
}
