from django.db import models


class Customer(models.Model):
    name = models.TextField()

    class Meta:
        db_table = "customers"

    def __str__(self):
        return self.name

    @classmethod
    def add(cls, name):
        cls.objects.create(name=name)
