//! Runs frames through the programs that a daemon has loaded, with `BPF_PROG_TEST_RUN`.

use aya::programs::{ProgramInfo, SchedClassifier, TestRun, TestRunOptions, Xdp, loaded_programs};

use crate::sandbox::Sandbox;

const XDP_DROP: u32 = 1;
const XDP_PASS: u32 = 2;
const TC_DROP: u32 = 2;
const TC_NEXT: u32 = u32::MAX;

/// `key` is `program_id` or `tagger_id`.
pub fn program(sandbox: &Sandbox, key: &str) -> ProgramInfo {
    let id = sandbox.json("status")["interfaces"][0][key].as_u64().unwrap();
    loaded_programs().flatten().find(|info| u64::from(info.id()) == id).unwrap()
}

pub enum Probe {
    Xdp(Xdp),
    Tc(SchedClassifier),
}

impl Probe {
    pub fn new(sandbox: &Sandbox, key: &str) -> Self {
        let info = program(sandbox, key);
        if info.name_as_str() == Some("bot_filter_xdp") {
            Self::Xdp(
                Xdp::from_program_info(
                    info,
                    "probe".into(),
                    aya_obj::programs::XdpAttachType::Interface,
                )
                .unwrap(),
            )
        } else {
            Self::Tc(SchedClassifier::from_program_info(info, "probe".into()).unwrap())
        }
    }

    pub fn passes(&self, frame: &[u8]) -> bool {
        self.mark(frame, 0).is_some()
    }

    /// The mark that the frame leaves with, or `None` if it is dropped.
    pub fn mark(&self, frame: &[u8], arrives_with: u32) -> Option<u32> {
        let options = TestRunOptions { data_in: Some(frame), ..TestRunOptions::new() };
        match self {
            Self::Xdp(program) => match program.test_run(options).unwrap().return_value {
                XDP_PASS => Some(arrives_with),
                XDP_DROP => None,
                other => panic!("XDP returned {other}"),
            },
            Self::Tc(program) => {
                let (mut before, mut after) = ([0; 192], [0; 256]);
                before[8..12].copy_from_slice(&arrives_with.to_ne_bytes());
                let options =
                    TestRunOptions { ctx_in: Some(&before), ctx_out: Some(&mut after), ..options };
                match program.test_run(options).unwrap().return_value {
                    TC_NEXT => Some(u32::from_ne_bytes(after[8..12].try_into().unwrap())),
                    TC_DROP => None,
                    other => panic!("tc returned {other}"),
                }
            }
        }
    }
}
