//! Decodes base64 and base32. Sprig returns Go's error as the result, so its offset must match.

use std::sync::LazyLock;

use data_encoding::{BASE32_NOPAD, BASE64_NOPAD, Encoding};

/// Go does not mind unused bits in the last character.
fn lenient(strict: &Encoding) -> Encoding {
    let mut rules = strict.specification();
    rules.check_trailing_bits = false;
    rules.encoding().unwrap_or_else(|_| strict.clone())
}

fn is_newline(byte: u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// On failure, the offset that Go reports.
pub fn decode64(text: &[u8]) -> Result<Vec<u8>, usize> {
    static DECODER: LazyLock<Encoding> = LazyLock::new(|| lenient(&BASE64_NOPAD));
    let mut symbols = Vec::with_capacity(text.len());
    let mut rest = text.iter().enumerate().filter(|(_, b)| !is_newline(**b));
    while let Some((at, &byte)) = rest.next() {
        if byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/') {
            symbols.push(byte);
            continue;
        }
        if byte != b'=' || symbols.len() % 4 < 2 {
            return Err(at);
        }
        if symbols.len() % 4 == 2 {
            match rest.next() {
                None => return Err(text.len()),
                Some((_, b'=')) => {}
                Some((at, _)) => return Err(at - 1),
            }
        }
        return match rest.next() {
            Some((at, _)) => Err(at),
            None => DECODER.decode(&symbols).map_err(|_| at),
        };
    }
    match symbols.len() % 4 {
        0 => DECODER.decode(&symbols).map_err(|_| 0),
        loose => Err(text.len() - loose),
    }
}

/// On failure, the offset that Go reports, which does not count line breaks.
pub fn decode32(text: &[u8]) -> Result<Vec<u8>, usize> {
    static DECODER: LazyLock<Encoding> = LazyLock::new(|| lenient(&BASE32_NOPAD));
    let text: Vec<u8> = text.iter().copied().filter(|b| !is_newline(*b)).collect();
    let is_symbol = |byte: &&u8| matches!(byte, b'A'..=b'Z' | b'2'..=b'7');
    let (symbols, tail) = text.split_at(text.iter().take_while(is_symbol).count());
    let (at, loose) = (symbols.len(), symbols.len() % 8);
    match tail {
        [] if loose != 0 => return Err(at - loose),
        [] => {}
        [b'=', padding @ ..] if loose >= 2 && padding.len() < 8 => {
            let padding = padding.get(..7 - loose).ok_or(text.len())?;
            if let Some(wrong) = padding.iter().position(|byte| *byte != b'=') {
                return Err(at + wrong);
            }
        }
        _ => return Err(at),
    }
    DECODER.decode(symbols).map_err(|_| at)
}
