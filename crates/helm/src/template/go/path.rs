//! Go's `path`: slash-separated paths, by their text alone.

use super::text;

pub fn base(path: &[u8]) -> &[u8] {
    let last = path
        .rsplit(|byte| *byte == b'/')
        .find(|part| !part.is_empty());
    last.unwrap_or(if path.is_empty() { b"." } else { b"/" })
}

pub fn dir(path: &[u8]) -> Vec<u8> {
    clean(&path[..memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)])
}

pub fn extension(path: &[u8]) -> &[u8] {
    let name = text::cut_last(path, b'/').map_or(path, |(_, name)| name);
    &name[memchr::memrchr(b'.', name).unwrap_or(name.len())..]
}

pub fn clean(path: &[u8]) -> Vec<u8> {
    let root = usize::from(path.starts_with(b"/"));
    let mut clean = path[..root].to_vec();
    // The leading `..` parts, which a later `..` does not undo.
    let mut floor = root;
    for part in path.split(|byte| *byte == b'/') {
        match part {
            b"" | b"." => {}
            b".." if clean.len() > floor => {
                clean.truncate(memchr::memrchr(b'/', &clean).unwrap_or(0).max(floor));
            }
            b".." if root == 1 => {}
            _ => {
                if clean.len() > root {
                    clean.push(b'/');
                }
                clean.extend(part);
                if part == b".." {
                    floor = clean.len();
                }
            }
        }
    }
    if clean.is_empty() {
        b".".to_vec()
    } else {
        clean
    }
}
