"""The compiled programs, and the flat records that go in and out of them."""
