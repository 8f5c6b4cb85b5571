- id: inplacefix
  name: inplacefix check
  description: Report the in-place writes that break PyTorch's backward pass. Runs none of the code.
  entry: inplacefix check --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true

- id: inplacefix-apply
  name: inplacefix apply
  description: Repair those writes where analysis shows that the values are kept. Runs none of the code.
  entry: inplacefix apply --no-verify --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true
