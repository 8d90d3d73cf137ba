//! The bytes of a file as text, in the encodings that editors save YAML in.

use std::borrow::Cow;

use super::{Error, Problem};

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark, and drops the mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes).map(Cow::Owned),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes).map(Cow::Owned),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => match std::str::from_utf8(rest) {
            Ok(text) => Ok(Cow::Borrowed(text)),
            Err(_) => Err(after(rest.utf8_chunks().next().map_or("", |c| c.valid()))),
        },
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Error> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| after(&text))?);
    }
    if odd.is_empty() {
        Ok(text)
    } else {
        Err(after(&text))
    }
}

fn after(valid: &str) -> Error {
    Error {
        document: 1,
        line: valid.matches('\n').count() + 1,
        problem: Problem::Encoding,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_marked_encoding_gives_the_same_text() {
        let units = || "\u{feff}a: é😀\n".encode_utf16();
        let little: Vec<u8> = units().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = units().flat_map(u16::to_be_bytes).collect();
        for bytes in [&little, &big, "\u{feff}a: é😀\n".as_bytes()] {
            assert_eq!(decode(bytes).unwrap(), "a: é😀\n");
        }
    }

    #[test]
    fn other_encodings_are_refused_with_the_line() {
        let error = decode(b"a: 1\nb: caf\xe9\n").unwrap_err();
        assert_eq!((error.line, error.problem), (2, Problem::Encoding));
        assert!(decode(b"\xff\xfea\x00b").is_err());
    }
}
