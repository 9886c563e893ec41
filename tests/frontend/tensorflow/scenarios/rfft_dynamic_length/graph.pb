
8
x0Placeholder*
shape:ÿÿÿÿÿÿÿÿÿ*
dtype0
9
ShapeShapex0*
T0*
out_type0:íÏ
4
RFFTRFFTx0Shape*
Tcomplex0*
Treal0
'
RealRealRFFT*

Tout0*
T0
#
IdentityIdentityReal*
T0"ª