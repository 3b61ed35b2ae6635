"""What every layer needs: array types, errors, compilation, parallel work, safe writes."""
