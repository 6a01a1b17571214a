"""Somebody else at a NETCONF switch, with ncclient: `PORT lock|edit|discard|running|candidate`.

`edit` leaves a change in the candidate, `lock` holds the candidate until this is killed, and the
name of a datastore prints it.
"""

import getpass
import signal
import sys

from ncclient import manager

EDITS = {
    "junos": '<configuration xmlns="http://xml.juniper.net/xnm/1.1/xnm"><class-of-service>'
    "<schedulers><name>HALF-DONE</name></schedulers></class-of-service></configuration>",
    "nxos": '<System xmlns="http://cisco.com/ns/yang/cisco-nx-os-device"><ipqos-items>'
    "<queuing-items><p-items><name-items><PMapInst-list><name>HALF-DONE</name></PMapInst-list>"
    "</name-items></p-items></queuing-items></ipqos-items></System>",
}

if __name__ == "__main__":
    with manager.connect(
        host="127.0.0.1",
        port=int(sys.argv[1]),
        username=getpass.getuser(),
        key_filename="writing.key",
        hostkey_verify=False,
        allow_agent=False,
        look_for_keys=False,
    ) as switch:
        model = (
            "junos" if any("module=junos" in it for it in switch.server_capabilities) else "nxos"
        )
        match sys.argv[2]:
            case "lock":
                switch.lock("candidate")
                print("locked", flush=True)
                signal.pause()
            case "edit":
                base = "urn:ietf:params:xml:ns:netconf:base:1.0"
                switch.edit_config(f'<config xmlns="{base}">{EDITS[model]}</config>')
            case "discard":
                switch.discard_changes()
            case store:
                print(switch.get_config(store).data_xml)
