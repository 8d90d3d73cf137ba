//! The fault matrix: whatever interrupts an install, upgrade or destroy, at whichever write, the
//! release ends up working and tracked. `docs/guides/interruptions.md` has the results.
//!
//! | Variable | Effect |
//! |---|---|
//! | `CHART` | The real Cilium archive, in place of our chart |
//! | `FAULTS_ONLY` | Only these cases, such as `install/kill/7,destroy` |
//! | `FAULTS_EVERY` | Only every nth write |
//! | `FAULTS_SEED` | Another sample |
//! | `FAULTS_JOBS` | How many clusters work at once |

mod bench;
mod case;
mod inspect;
mod matrix;
mod trial;

use std::time::Duration;

use bench::Subject;
use matrix::Matrix;

#[test]
fn a_sample_of_interruptions_all_end_in_a_working_tracked_release() {
    let matrix = Matrix::measure(Subject::Kaas).with_short_leases();
    // This runs beside other tests, so it leaves the exact time limits to the whole matrix.
    matrix
        .run(Matrix::sample)
        .assert_all_pass(Duration::from_secs(30));
}

#[test]
#[ignore = "slow: make faults"]
fn whole_matrix_ends_in_a_working_tracked_release() {
    let matrix = Matrix::measure(Subject::Kaas);
    matrix.run(Matrix::whole).assert_all_pass(Duration::ZERO);
}

#[test]
#[ignore = "a measurement of hashicorp/helm"]
fn peer_meets_every_fault() {
    let matrix = Matrix::measure(Subject::HashicorpHelm);
    matrix.run(Matrix::whole).assert_all_fired();
}
