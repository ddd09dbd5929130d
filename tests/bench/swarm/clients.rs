//! One client's tries for one page.

use std::{
    thread,
    time::{Duration, Instant},
};

use lab::{
    BROWSER, Lab,
    http::{Response, try_request},
    swarm::{HTML, button, cookie_from, solve},
};

use super::site::Passes;

/// Every client gives up on a server that is silent for this long.
const TIMEOUT: Duration = Duration::from_secs(10);
pub const A_PERSONS_PATIENCE: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Swarm {
    RunsNoScript,
    Solves,
    SharesPasses,
    TakesTheButton,
    SendsCurl,
    Posts,
    StoredPasses,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Skill {
    None,
    Solves,
    Presses,
}

pub struct Client<'a> {
    pub address: String,
    pub agent: &'a str,
    pub method: &'a str,
    pub pass: Option<String>,
    pub skill: Skill,
    pub patience: Duration,
    /// It pauses as the page does. A bot asks again each second.
    pub is_a_person: bool,
}

#[derive(Clone, Copy)]
pub struct Wait {
    pub served_after: Option<Duration>,
    pub tries: u32,
}

impl Client<'_> {
    pub fn person(address: String, pass: Option<String>) -> Self {
        let (agent, patience) = (BROWSER, A_PERSONS_PATIENCE);
        Self {
            address,
            agent,
            method: "GET",
            pass,
            skill: Skill::Solves,
            patience,
            is_a_person: true,
        }
    }

    pub fn bot(address: String, swarm: Swarm, passes: &Passes, number: usize) -> Self {
        let pass = match swarm {
            Swarm::SharesPasses => Some(passes.swarm[number % 20].clone()),
            Swarm::StoredPasses => Some(passes.swarm[number % passes.swarm.len()].clone()),
            _ => None,
        };
        Self {
            address,
            agent: if swarm == Swarm::SendsCurl { "curl/8.14.1" } else { BROWSER },
            method: if swarm == Swarm::Posts { "POST" } else { "GET" },
            pass,
            skill: match swarm {
                Swarm::Solves => Skill::Solves,
                Swarm::TakesTheButton => Skill::Presses,
                _ => Skill::None,
            },
            patience: Duration::from_secs(10),
            is_a_person: false,
        }
    }

    fn send(&self, lab: &Lab, method: &str, target: &str) -> Option<Response> {
        let connection = lab.connect_within(&self.address, 80, TIMEOUT).ok()?;
        connection.set_read_timeout(Some(TIMEOUT)).unwrap();
        let agent = format!("User-Agent: {}", self.agent);
        let accept = if self.agent.starts_with("curl") { "Accept: */*" } else { HTML };
        let mut headers = vec![&*agent, accept, "Content-Length: 0"];
        headers.extend(self.pass.as_deref());
        try_request(connection, &format!("{method} {target}"), &headers)
    }

    /// Returns the pause before the next try, if there is one.
    fn react(&mut self, lab: &Lab, answer: &Response) -> Option<Duration> {
        let retry_after = Duration::from_secs(answer.header("retry-after")?.parse().ok()?);
        if answer.header("x-bot-challenge").is_none() {
            self.pass.as_ref()?;
            let as_the_page = retry_after.mul_f64(1.0 + fastrand::f64() / 2.0);
            return Some(if self.is_a_person { as_the_page } else { Duration::from_secs(1) });
        }
        self.pass = Some(match self.skill {
            Skill::None => return None,
            Skill::Solves => solve(answer),
            Skill::Presses => cookie_from(&self.send(lab, "POST", &button(answer))?),
        });
        let (_, rest) = answer.body.split_once("data-delay=\"")?;
        Some(Duration::from_millis(rest.split('"').next()?.parse().ok()?))
    }

    pub fn fetch(mut self, lab: &Lab, target: &str) -> Wait {
        let (started, mut tries) = (Instant::now(), 1);
        while let Some(answer) = self.send(lab, self.method, target) {
            if answer.status != 429 {
                // cgit answers 404 for a file that a commit does not have yet.
                return Wait {
                    served_after: (answer.status < 500).then(|| started.elapsed()),
                    tries,
                };
            }
            match self
                .react(lab, &answer)
                .filter(|pause| started.elapsed() + *pause <= self.patience)
            {
                Some(pause) => thread::sleep(pause),
                None => break,
            }
            tries += 1;
        }
        Wait { served_after: None, tries }
    }
}
