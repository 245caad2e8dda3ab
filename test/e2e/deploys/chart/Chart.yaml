apiVersion: v2
name: shop
version: 1.0.0
description: An application with a Migrator. Its database is a journal of what has run.
