# Dell OS10 and Dell's SONiC. Their own MIBs have no PFC or ECN, so the standard ones are all there
# is. Dell's SONiC numbers its interfaces in its own way, and has Broadcom's object id.
version: 1
object_ids: [1.3.6.1.4.1.674.11000.5000.100.2, 1.3.6.1.4.1.4413.1.2.1.2]

# Should it serve the tables that community SONiC does.
counters:
  - {counter: tx_pause_frames, oid: 1.3.6.1.4.1.9.9.813.1.2.1.2, index: port.priority}
  - {counter: rx_pause_frames, oid: 1.3.6.1.4.1.9.9.813.1.2.1.3, index: port.priority}
