version: 1
topology: fabric.yaml
state_dir: state
groups: [{driver: agent}]
