//! CSV and its like.

use super::*;

#[test]
fn the_entries_are_found_in_any_column_or_pair_of_columns() {
    for body in [
        "2026-01-02,203.0.113.0/24,spam",
        "seen,network,note\n2026-01-02,203.0.113.0/24,192.0.2.1\n# end\n,,\n",
        "why,cidr\n\"spam, and\nmore\",\"203.0.113.0 - 203.0.113.255\"",
        "Start IP,End IP,Country\n203.0.113.0,203.0.113.255,NL",
        "last,first,cidr\n203.0.113.255,203.0.113.0,203.0.113.0/24",
        "network,length\n203.0.113.0,24",
        "network,bits\n203.0.113.0,24.0",
        "IP,CIDR\n203.0.113.0,/24",
        "Subnet Mask,Address\n255.255.255.0,203.0.113.0",
        "office,203.0.113.0,255.255.255.0",
        "ip,note\n203.0.113.0/24,a\nip,note\n,b",
    ] {
        for delimiter in [",", ";", "\t", "|"] {
            let body = body.replace(',', delimiter).replace('\n', "\r\n");
            assert_read(Source::default(), &[(&body, "203.0.113.0/24")]);
        }
    }
    assert_read(
        Source::default(),
        &[
            ("Start  End\n192.0.2.0  192.0.2.3", "192.0.2.0/30"),
            ("ip,count\n203.0.113.0,24", "203.0.113.0/32"),
            ("ip,n\n192.0.2.1,3\n192.0.2.2 # a, 192.0.2.9", "192.0.2.1/32 192.0.2.2/32"),
            ("ipv4,ipv6\n192.0.2.1,\n,2001:db8::1", "192.0.2.1/32 2001:db8::1/128"),
        ],
    );
}

#[test]
fn an_ambiguous_row_is_refused_with_its_line() {
    assert_refused(
        Source::default(),
        &[
            ("src,dst\n192.0.2.1,192.0.2.9", "#src or #dst"),
            ("a,192.0.2.1,192.0.2.9", "#2 or #3"),
            ("n,ip\r\n1,192.0.2.1\r\n\r\n2,192.0.2\r\n", "line 4: \"192.0.2\""),
            ("a,192.0.2.1,\nb,,192.0.2.9", "line 2: the addresses are in more than one column"),
            ("src,dst_ip\n2001:db8::1,192.0.2.9", "more than one column"),
            ("start,end\n192.0.2.1,", "the other end is missing"),
            ("start,end\n192.0.2.1,192.0.2.300", "line 2"),
            ("ip,mask\n192.0.2.9,24", "not the start of a /24"),
            ("ip,mask\n192.0.2.0,255.255.0", "line 2"),
            ("ip,length\n192.0.2.0,n/a", "not a prefix length"),
            ("ip,x\n192.0.2.0,24", "may be a count"),
            ("apnic|JP|ipv4|192.0.2.0|256", "may be a count"),
            ("ip,note\n192.0.2.1,\"spam\n192.0.2.2,spam", "line 2: a quoted cell"),
            ("id,ip\n1,192.0.2.1\n#2,192.0.2.2", "line 3: it may be a comment"),
            ("do,ip\nblock,192.0.2.1\nallow,192.0.2.2", "in line 3 apart"),
        ],
    );
}

#[test]
fn a_key_names_a_column_by_its_heading_or_number() {
    let flows = "Src,Dst\n192.0.2.1,192.0.2.9";
    assert_read(key("dst"), &[(flows, "192.0.2.9/32")]);
    assert_read(key("1"), &[(flows, "192.0.2.1/32"), ("192.0.2.0  24", "192.0.2.0/32")]);
    assert_read(key("2"), &[("   12 192.0.2.1", "192.0.2.1/32")]);
    assert_refused(key("ip"), &[(flows, "#Src or #Dst")]);
}
