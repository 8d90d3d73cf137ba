//! Any kubeconfig is read or refused. It is read as a tenant's is, so that no input names a file
//! that is then opened.

#![no_main]

use apiserver::connect::kubeconfig;

libfuzzer_sys::fuzz_target!(|text: &str| {
    drop(kubeconfig::from_untrusted(text).map_err(|error| error.to_string()));
});
