//! The shell's functions on a variable that clusterctl knows, such as `${V%.*}` and `${V:0:54}`.

use regex::Regex;

/// `value` after the function with this operator, or `None` if the arguments do not fit it.
pub fn apply(value: &str, operator: &str, arguments: &[String]) -> Option<String> {
    let (first, rest) = value.split_at(value.ceil_char_boundary(1));
    Some(match (operator, arguments) {
        ("^", []) => first.to_uppercase() + rest,
        (",", []) => first.to_lowercase() + rest,
        ("^^", []) => value.to_uppercase(),
        (",,", []) => value.to_lowercase(),
        (":", [start]) => substring(value, start, usize::MAX)?,
        (":", [start, length]) => substring(value, start, length.trim().parse().ok()?)?,
        ("#", [glob]) => kept(value, &format!("{}(.*)", pattern(glob, ".*?")))?,
        ("##", [glob]) => kept(value, &format!("{}(.*)", pattern(glob, ".*")))?,
        ("%", [glob]) => kept(value, &format!("(.*){}", pattern(glob, ".*")))?,
        ("%%", [glob]) => kept(value, &format!("(.*?){}", pattern(glob, ".*")))?,
        // Unlike a shell, clusterctl replaces plain text and no pattern.
        ("/", [old, new]) => value.replacen(old, new, 1),
        ("//", [old, new]) if !old.is_empty() => value.replace(old, new),
        ("/#", [old, new]) => {
            (value.strip_prefix(old)).map_or(value.into(), |end| format!("{new}{end}"))
        }
        ("/%", [old, new]) => {
            (value.strip_suffix(old)).map_or(value.into(), |start| format!("{start}{new}"))
        }
        _ => return None,
    })
}

/// Splits what follows an operator at its first separator that is neither escaped nor in a nested variable.
pub fn arguments(operator: &str, text: &str) -> Vec<String> {
    let separator = operator.chars().next().filter(|c| ":/".contains(*c));
    let (mut done, mut current, mut depth) = (Vec::new(), String::new(), 0);
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        if character == '\\' && separator == Some('/') {
            current.push(characters.next_if(|c| "/\\".contains(*c)).unwrap_or('\\'));
        } else if Some(character) == separator && depth == 0 && done.is_empty() {
            done.push(std::mem::take(&mut current));
        } else {
            current.push(character);
        }
    }
    done.extend((!text.is_empty()).then_some(current));
    done
}

/// In bytes. A negative start counts from the end.
fn substring(value: &str, start: &str, length: usize) -> Option<String> {
    let start: isize = start.trim().parse().ok()?;
    let start = usize::try_from(start).unwrap_or(value.len().saturating_add_signed(start));
    let end = start.saturating_add(length).min(value.len());
    value.get(start.min(end)..end).map(str::to_owned)
}

/// What the one group of `pattern` matches, or all of `value` if it does not match.
fn kept(value: &str, pattern: &str) -> Option<String> {
    let found = Regex::new(&format!("(?s)^{pattern}$"))
        .ok()?
        .captures(value);
    Some(found.map_or(value.into(), |found| found[1].to_owned()))
}

/// A glob as a regular expression, with `star` for `*`.
fn pattern(glob: &str, star: &str) -> String {
    let (mut pattern, mut is_in_set) = (String::new(), false);
    let mut characters = glob.chars();
    while let Some(character) = characters.next() {
        match character {
            '*' if !is_in_set => pattern += star,
            '?' if !is_in_set => pattern.push('.'),
            '[' | ']' if is_in_set == (character == ']') => {
                is_in_set = !is_in_set;
                pattern.push(character);
            }
            '^' | '-' if is_in_set => pattern.push(character),
            '\\' => pattern += &regex::escape(&String::from_iter(characters.next())),
            _ => pattern += &regex::escape(&character.to_string()),
        }
    }
    pattern
}
