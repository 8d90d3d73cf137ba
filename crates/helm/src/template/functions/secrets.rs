//! Sprig's random strings, passwords and AES.

use aws_lc_rs::{
    cipher::{
        AES_256, DecryptingKey, DecryptionContext, EncryptionContext, PaddedBlockEncryptingKey,
        UnboundCipherKey,
    },
    error::Unspecified,
    hmac,
};
use base64::{Engine as _, prelude::BASE64_STANDARD};

use super::{
    Args, Function, Outcome,
    Param::{Int, Text, Uint32},
    hosted, pure,
};
use crate::template::{
    budget,
    error::Fault,
    go::{base, number, text},
    host::Host,
    value::Value,
};

const BLOCK: usize = 16;

pub const FUNCTIONS: &[Function] = &[
    hosted("randAlphaNum", &[Int], |h, a| {
        random_text(h, a, u8::is_ascii_alphanumeric)
    }),
    hosted("randAlpha", &[Int], |h, a| {
        random_text(h, a, u8::is_ascii_alphabetic)
    }),
    hosted("randNumeric", &[Int], |h, a| {
        random_text(h, a, u8::is_ascii_digit)
    }),
    hosted("randAscii", &[Int], |h, a| random_text(h, a, |_| true)),
    hosted("randBytes", &[Int], |host, a| {
        budget::text(a.count(0)?)?;
        let mut bytes = vec![0; a.count(0)?];
        host.chance.fill(&mut bytes)?;
        Ok(BASE64_STANDARD.encode(bytes).into())
    }),
    hosted("randInt", &[Int, Int], |host, a| {
        let width = a.int(1).checked_sub(a.int(0)).filter(|width| *width > 0);
        let width = width.ok_or("the maximum must be above the minimum")?;
        Ok(Value::int(a.int(0).wrapping_add_unsigned(
            host.chance.below(width.unsigned_abs())?,
        )))
    }),
    hosted("shuffle", &[Text], shuffle),
    hosted("uuidv4", &[], uuid),
    hosted("bcrypt", &[Text], |host, a| {
        Ok(bcrypt(host, a.bytes(0))?.into())
    }),
    hosted("htpasswd", &[Text, Text], |host, a| {
        if a.bytes(0).contains(&b':') {
            return Ok([b"invalid username: ", a.bytes(0)].concat().into());
        }
        Ok([a.bytes(0), b":", &bcrypt(host, a.bytes(1))?]
            .concat()
            .into())
    }),
    pure(
        "derivePassword",
        &[Uint32, Text, Text, Text, Text],
        derive_password,
    ),
    hosted("encryptAES", &[Text, Text], encrypt),
    pure("decryptAES", &[Text, Text], decrypt),
];

fn random_text(host: &mut Host, args: Args, allowed: fn(&u8) -> bool) -> Outcome {
    let count = args.count(0).unwrap_or_default();
    budget::text(count)?;
    let alphabet: Vec<u8> = (b' '..=b'~').filter(allowed).collect();
    Ok(host.chance.letters(&alphabet, count)?.into())
}

fn shuffle(host: &mut Host, args: Args) -> Outcome {
    budget::items(args.bytes(0).len())?;
    let mut runes: Vec<char> = text::runes(args.bytes(0)).collect();
    for last in (1..runes.len()).rev() {
        let other = host.chance.below(last as u64 + 1)?;
        runes.swap(
            last,
            number::unsigned(other.cast_signed()).unwrap_or_default(),
        );
    }
    Ok(String::from_iter(runes).into())
}

fn uuid(host: &mut Host, _: Args) -> Outcome {
    let mut bytes: [u8; 16] = host.chance.bytes()?;
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group]));
    Ok(groups.join("-").into())
}

fn bcrypt(host: &mut Host, password: &[u8]) -> Result<Vec<u8>, Fault> {
    const COST: u32 = 10;
    if password.len() > 72 {
        let complaint =
            "failed to encrypt string with bcrypt: bcrypt: password length exceeds 72 bytes";
        return Ok(complaint.into());
    }
    if !host.chance.is_real() {
        let letters = host.chance.letters(b"abcdefghijklmnopqrstuvwxyz", 53)?;
        return Ok([format!("$2a${COST}$").into(), letters].concat());
    }
    let hash = bcrypt::hash_with_salt(password, COST, host.chance.bytes()?);
    let hash = hash.map_err(|_| "cannot hash the password")?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA).into())
}

/// The shapes of password in the Master Password algorithm, each letter naming a class of characters.
fn password_shapes(kind: &[u8]) -> Option<&'static str> {
    Some(match kind {
        b"maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        b"long" => {
            "CvcvnoCvcvCvcv CvcvCvcvnoCvcv CvcvCvcvCvcvno CvccnoCvcvCvcv CvccCvcvnoCvcv \
             CvccCvcvCvcvno CvcvnoCvccCvcv CvcvCvccnoCvcv CvcvCvccCvcvno CvcvnoCvcvCvcc \
             CvcvCvcvnoCvcc CvcvCvcvCvccno CvccnoCvccCvcv CvccCvccnoCvcv CvccCvccCvcvno \
             CvcvnoCvccCvcc CvcvCvccnoCvcc CvcvCvccCvccno CvccnoCvcvCvcc CvccCvcvnoCvcc \
             CvccCvcvCvccno"
        }
        b"medium" => "CvcnoCvc CvcCvcno",
        b"short" => "Cvcn",
        b"basic" => "aaanaaan aannaaan aaannaaa",
        b"pin" => "nnnn",
        _ => return None,
    })
}

fn password_class(letter: u8) -> &'static [u8] {
    match letter {
        b'C' => b"BCDFGHJKLMNPQRSTVWXYZ",
        b'v' => b"aeiou",
        b'c' => b"bcdfghjklmnpqrstvwxyz",
        b'a' => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz",
        b'n' => b"0123456789",
        b'o' => b"@&%?,=[]_:-+*$#!'^~;()/.",
        _ => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()",
    }
}

fn derive_password(args: Args) -> Outcome {
    let Some(shapes) = password_shapes(args.bytes(1)) else {
        return Ok([b"cannot find password template ", args.bytes(1)]
            .concat()
            .into());
    };
    let word = |value: i64| value.to_be_bytes()[4..].to_vec();
    let scoped = |name: &[u8]| {
        [
            &b"com.lyndir.masterpassword"[..],
            &word(number::signed(name.len())),
            name,
        ]
        .concat()
    };
    let mut key = [0; 64];
    let cost = scrypt::Params::new(15, 8, 2).map_err(|error| error.to_string())?;
    scrypt::scrypt(args.bytes(2), &scoped(args.bytes(3)), &cost, &mut key)
        .map_err(|error| error.to_string())?;
    let site = [scoped(args.bytes(4)), word(args.int(0))].concat();
    let seed = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), &site);
    let mut picks = seed.as_ref().iter().copied().map(usize::from);
    let shapes: Vec<_> = shapes.split(' ').collect();
    let shape = shapes[picks.next().unwrap_or_default() % shapes.len()];
    let classes = shape.bytes().map(password_class);
    let password = classes
        .zip(picks)
        .map(|(class, pick)| class[pick % class.len()]);
    Ok(password.collect::<Vec<_>>().into())
}

/// The password itself is the key, cut or padded with zeros.
fn aes_key(password: &[u8]) -> Result<UnboundCipherKey, Unspecified> {
    let mut key = password.to_vec();
    key.resize(32, 0);
    UnboundCipherKey::new(&AES_256, &key)
}

fn encrypt(host: &mut Host, args: Args) -> Outcome {
    let mut content = args.bytes(1).to_vec();
    if content.is_empty() {
        return Ok("".into());
    }
    let iv: [u8; BLOCK] = host.chance.bytes()?;
    aes_key(args.bytes(0))
        .and_then(PaddedBlockEncryptingKey::cbc_pkcs7)
        .and_then(|key| key.less_safe_encrypt(&mut content, EncryptionContext::Iv128(iv.into())))
        .map_err(|_| "cannot encrypt")?;
    Ok(BASE64_STANDARD.encode([&iv[..], &content].concat()).into())
}

/// Sprig trusts the last byte to count the padding, and does not look at the rest of it.
fn decrypt(args: Args) -> Outcome {
    const UNREADABLE: &str = "the text was not encrypted with this password";
    if args.bytes(1).is_empty() {
        return Ok("".into());
    }
    let mut data = base::decode64(args.bytes(1)).map_err(|_| "argument 2 is not base64")?;
    let (iv, content) = data.split_first_chunk_mut::<BLOCK>().ok_or(UNREADABLE)?;
    let plain = aes_key(args.bytes(0))
        .and_then(DecryptingKey::cbc)
        .and_then(|key| key.decrypt(content, DecryptionContext::Iv128((*iv).into())))
        .map_err(|_| UNREADABLE)?;
    let length = plain
        .last()
        .and_then(|padding| plain.len().checked_sub((*padding).into()));
    Ok(plain[..length.ok_or(UNREADABLE)?].into())
}
