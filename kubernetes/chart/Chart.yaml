apiVersion: v2
name: nettraced
description: An always-on flight recorder for the .NET processes of every node
version: 0.2.0
appVersion: 0.2.0
# Earlier releases lack the field appArmorProfile.
kubeVersion: ">= 1.30.0-0"
