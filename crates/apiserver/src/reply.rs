//! What a reply means: success, a definite refusal, or a fault that may pass. No I/O.

use serde_json::Value;

use super::Status;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Permanent(Status),
    Transient(String),
    /// A 404 that names no object: from a proxy, or for a kind that is no longer served.
    NoSuchPath,
}

/// 500s that the same request will get again.
const LASTING_500: [&str; 7] = [
    "to an invalid group/version",
    "field not declared in schema",
    "failed to create typed patch object",
    "unable to convert unstructured object",
    "denied the request",
    "request is too large",
    "larger than max",
];

/// Judges a reply that is not a success. A server that `is_starting` denies callers until its caches fill.
pub(super) fn check(code: u16, body: &[u8], is_starting: bool) -> Verdict {
    let parsed = serde_json::from_slice::<Value>(body)
        .ok()
        .as_ref()
        .and_then(Status::parse);
    // The body of anything else is not shown: it may be a whole login page.
    let status = Status {
        code,
        ..parsed.unwrap_or_else(|| foreign(code))
    };
    let passing = match code {
        404 if status.name.is_empty() => return Verdict::NoSuchPath,
        401 | 403 => is_starting && !status.has_cause("NamespaceTerminating"),
        408 | 429 => true,
        500 => !LASTING_500.iter().any(|sign| status.message.contains(sign)),
        501 | 505 => false,
        _ => code > 500,
    };
    if passing {
        Verdict::Transient(status.to_string())
    } else {
        Verdict::Permanent(status)
    }
}

impl Verdict {
    /// A quota's admission refuses a write while its own books are being written, which passes.
    pub fn beside_quota(self, path: &str) -> Self {
        let is_busy = |status: &Status| match status.code {
            409 => {
                status.message.contains("on resourcequotas ") && !path.contains("/resourcequotas")
            }
            403 => status.message.contains("status unknown for quota"),
            _ => false,
        };
        match self {
            Self::Permanent(status) if is_busy(&status) => Self::Transient(status.to_string()),
            other => other,
        }
    }
}

/// The server's words, if a conversion webhook has failed. It has no code for that.
pub(super) fn failed_conversion(body: &[u8]) -> Option<String> {
    let status = Status::parse(&serde_json::from_slice(body).ok()?)?;
    Some(status.message).filter(|message| message.contains("conversion webhook for"))
}

fn foreign(code: u16) -> Status {
    let name = http::StatusCode::from_u16(code)
        .ok()
        .and_then(|code| code.canonical_reason());
    Status {
        message: format!(
            "{}, in a reply that is not the API server's own",
            name.unwrap_or("Failure")
        ),
        ..Status::default()
    }
}

/// The text of a `Warning: 299 - "text"` header.
pub(super) fn warning_text(header: &[u8]) -> Option<String> {
    let header = String::from_utf8_lossy(header);
    let mut rest = header.strip_prefix("299 ")?.split_once('"')?.1.chars();
    let mut text = String::new();
    loop {
        match rest.next()? {
            '"' => return Some(text),
            '\\' => text.push(rest.next()?),
            other => text.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status(code: u16, message: &str, name: &str) -> Vec<u8> {
        json!({"kind": "Status", "code": code, "message": message, "details": {"name": name}})
            .to_string()
            .into()
    }

    #[test]
    fn only_the_api_servers_own_404_is_definite() {
        assert!(matches!(
            check(404, &status(404, "not found", "cilium"), false),
            Verdict::Permanent(_)
        ));
        assert_eq!(
            check(404, &status(404, "no such resource", ""), false),
            Verdict::NoSuchPath
        );
        assert_eq!(
            check(404, b"<html>nginx</html>", false),
            Verdict::NoSuchPath
        );
    }

    #[test]
    fn a_webhook_that_is_down_passes_but_an_unknown_field_does_not() {
        let verdict = |message| check(500, &status(500, message, ""), false);
        assert!(matches!(
            verdict("failed calling webhook"),
            Verdict::Transient(_)
        ));
        assert!(matches!(
            verdict(".spec.x: field not declared in schema"),
            Verdict::Permanent(_)
        ));
    }

    #[test]
    fn a_value_that_the_server_cannot_decode_is_not_sent_again() {
        let message =
            "unable to convert unstructured object to /v1, Kind=Secret: illegal base64 data";
        let verdict = check(500, &status(500, message, ""), false);
        assert!(matches!(verdict, Verdict::Permanent(_)));
    }

    #[test]
    fn denial_passes_only_while_the_server_is_starting() {
        let body = status(403, "forbidden", "");
        assert!(matches!(check(403, &body, true), Verdict::Transient(_)));
        assert!(matches!(check(403, &body, false), Verdict::Permanent(_)));
    }

    #[test]
    fn a_quotas_conflict_passes_unless_the_quota_itself_is_written() {
        let body = status(
            409,
            r#"Operation cannot be fulfilled on resourcequotas "q": modified"#,
            "q",
        );
        let verdict = |path| check(409, &body, false).beside_quota(path);
        assert!(matches!(
            verdict("/api/v1/namespaces/a/configmaps/m"),
            Verdict::Transient(_)
        ));
        assert!(matches!(
            verdict("/api/v1/namespaces/a/resourcequotas/q"),
            Verdict::Permanent(_)
        ));
    }

    #[test]
    fn a_warning_is_unquoted() {
        assert_eq!(
            warning_text(br#"299 - "class \"a\" is missing""#).unwrap(),
            r#"class "a" is missing"#
        );
        assert_eq!(warning_text(br#"110 - "stale""#), None);
    }
}
