//! What visitors get from nginx while an impostor floods it.

use lab::{
    BROWSER, GOOGLEBOT, Lab,
    proxy::{Proxy, backend},
    sh,
};

use crate::{
    requests::wrk,
    results::{print, typical},
};

pub fn run(lab: &Lab) {
    let _backend = backend(lab);
    // The impostor comes over IPv4, and the visitors over IPv6.
    lab.outside.enter(|| {
        sh("ip addr add 203.0.113.9/32 dev peer0; ip route add 10.99.0.1 dev peer0 src 203.0.113.9")
    });
    let cases = [
        ("No flood, no filter", false, None),
        ("Flood, no filter", true, None),
        ("Flood, 403s alone", true, Some("")),
        ("Flood, kernel bans", true, Some("--iface web0 --attach tc --ban-impostors")),
    ];
    let mut rates = [const { Vec::new() }; 4];
    for _ in 0..4 {
        for ((_, floods, options), rates) in cases.iter().zip(&mut rates) {
            sh(&format!("rm -rf {}", lab.path("state").display()));
            let _daemon = options.map(|options| lab.listen(&format!("--no-dns {options}")));
            let _nginx = Proxy::Nginx.start(lab, options.map(|_| "--direct"));
            rates.push(lab.outside.enter(|| {
                let agent = format!("User-Agent: {GOOGLEBOT}");
                let _flood = floods.then(|| {
                    lab.spawn(lab.program("wrk").args([
                        "-t1",
                        "-c256",
                        "-d10",
                        "-H",
                        &agent,
                        "http://10.99.0.1/",
                    ]))
                });
                wrk(lab, "http://[fd99::1]/", 3, &[&format!("User-Agent: {BROWSER}")])
            }));
        }
    }
    let rates = rates.map(typical);
    let rows = cases.iter().zip(rates).map(|((name, ..), rate)| {
        [(*name).into(), format!("{rate:.0}"), format!("{:.2}", rate / rates[0])]
    });
    print(
        "Visitors' requests a second through nginx",
        ["Case", "Rate", "Share of the quiet rate"],
        rows,
    );
}
