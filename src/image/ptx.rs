//! Just enough of PTX to find names and change them.

use std::ops::Range;

use super::wrapper;

/// The words of the text, outside comments and strings. A directive keeps its dot.
fn words(ptx: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$%".contains(byte);
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let (start, rest) = (at, ptx.get(at..)?);
            let through = |from: usize, end: &[u8]| {
                memchr::memmem::find(&rest[from..], end)
                    .map_or(rest.len(), |at| from + at + end.len())
            };
            at += match rest {
                [] | [0, ..] => return None,
                [b'/', b'/', ..] => through(2, b"\n"),
                [b'/', b'*', ..] => through(2, b"*/"),
                [b'"', ..] => through(1, b"\""),
                [first, rest @ ..] if *first == b'.' || in_word(first) => {
                    at += 1 + rest.iter().take_while(|byte| in_word(byte)).count();
                    return Some(start..at);
                }
                _ => 1,
            };
        }
    })
}

/// The heap's functions that the text declares and leaves to the driver.
pub fn imports(ptx: &[u8]) -> Vec<&[u8]> {
    if !wrapper::CALLS.iter().any(|(name, _)| memchr::memmem::find(ptx, name).is_some()) {
        return Vec::new();
    }
    let (mut found, mut declared_until) = (Vec::new(), 0);
    for word in words(ptx) {
        let (rest, name) = (&ptx[word.start..], &ptx[word.clone()]);
        if name == b".extern" && word.start >= declared_until {
            declared_until = word.start + memchr::memchr(b';', rest).unwrap_or(rest.len());
        } else if word.start < declared_until
            && wrapper::renamed(name).is_some()
            && ptx[word.end..].trim_ascii_start().starts_with(b"(")
            && !found.contains(&name)
        {
            found.push(name);
        }
    }
    found
}

/// The same text, calling the wrapper in place of the heap.
pub fn renamed(ptx: &[u8]) -> Vec<u8> {
    let (imports, mut text, mut copied) = (imports(ptx), Vec::new(), 0);
    for word in words(ptx).filter(|word| imports.contains(&&ptx[word.clone()])) {
        text.extend(&ptx[copied..word.start]);
        text.extend(wrapper::renamed(&ptx[word.clone()]).unwrap_or_default());
        copied = word.end;
    }
    text.extend(&ptx[copied..memchr::memchr(0, ptx).unwrap_or(ptx.len()).max(copied)]);
    text
}

/// Where the name of each kernel that it defines or declares stands.
fn entries(ptx: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut before = &b""[..];
    words(ptx).filter(move |word| std::mem::replace(&mut before, &ptx[word.clone()]) == b".entry")
}

pub fn kernels(ptx: &[u8]) -> impl Iterator<Item = &[u8]> {
    entries(ptx).map(|name| &ptx[name])
}

/// The same text, with each of these kernels held to a number of registers.
pub fn capped(ptx: &[u8], caps: &[(Vec<u8>, u32)]) -> Vec<u8> {
    let (mut text, mut copied) = (Vec::new(), 0);
    for name in entries(ptx) {
        if let Some((_, registers)) = caps.iter().find(|(kernel, _)| *kernel == ptx[name.clone()])
            && let Some(end) = memchr::memchr2(b'{', b';', &ptx[name.end..])
            && ptx[name.end + end] == b'{'
        {
            text.extend(&ptx[copied..name.end + end]);
            text.extend(format!(" .maxnreg {registers} ").bytes());
            copied = name.end + end;
        }
    }
    text.extend(&ptx[copied..]);
    text
}

/// No less than the number of its functions.
pub fn functions(ptx: &[u8]) -> usize {
    [".entry", ".func"].iter().map(|word| memchr::memmem::find_iter(ptx, word).count()).sum()
}
